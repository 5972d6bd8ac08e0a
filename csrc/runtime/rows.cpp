#include "runtime/rows.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/refusal.h"

namespace toyfast {

void check_length(const Config& config, size_t row, size_t length) {
  if (length > size_t(config.context)) {
    throw Refusal("row ", row, " has ", length, " tokens; the model's context holds ", config.context);
  }
}

void Rows::add(std::span<const int64_t> prompt, std::span<const int64_t> response) {
  const size_t row = size(), start = symbols_.size(), length = prompt.size() + response.size();
  if (length == 0) throw Refusal("row ", row, " is empty; expected at least one token");
  check_length(config_, row, length);
  symbols_.resize(start + length);
  Symbol* const symbols = &symbols_[start];
  const bool has_segments = config_.has_segments();
  int second_segment = 0;
  for (size_t at = 0; at < length; ++at) {
    const bool in_response = at >= prompt.size();
    const int64_t token = in_response ? response[at - prompt.size()] : prompt[at];
    if (token < 0 || token >= config_.vocab_size) {
      throw Refusal("row ", row, ": expected token ids from 0 to ", config_.vocab_size - 1, ", got ", token);
    }
    symbols[at] = has_segments
                      ? Symbol::next(config_, at ? &symbols[at - 1] : nullptr, int(token), in_response)
                      : Symbol::of(int(token), false);
    second_segment += symbols[at].second_segment();
  }
  if (config_.second_segment_position && config_.position_rows) {
    const int positions = config_.position_rows - *config_.second_segment_position;
    if (second_segment > positions) {
      throw Refusal("row ", row, " has ", second_segment,
                    " tokens in its second segment; the model has positions for ", positions);
    }
  }
  if (masked_token_) drop_masked_tokens(start);
  starts_.push_back(symbols_.size());
  prompt_lengths_.push_back(int(prompt.size()));
  longest_ = std::max(longest_, int(length));
}

void Rows::drop_masked_tokens(size_t start) {
  size_t kept = start;
  int skipped = 0;
  bool in_second_segment = false;
  for (const Symbol symbol : std::span(symbols_).subspan(start)) {
    const bool starts_second_segment =
        !std::exchange(in_second_segment, symbol.second_segment()) && symbol.second_segment();
    if (starts_second_segment && config_.second_segment_position) skipped = 0;
    if (symbol.token() == *masked_token_) {
      ++skipped;
    } else if (skipped > Symbol::kMaxSkipped) {
      throw Refusal("row ", size(), ": expected at most ", Symbol::kMaxSkipped,
                    " padding tokens on end, got ", skipped);
    } else {
      symbols_[kept++] = symbol.after_skipping(std::exchange(skipped, 0));
    }
  }
  if (kept == start) throw Refusal("row ", size(), " holds only padding; expected at least one other token");
  symbols_.resize(kept);
}

// Sorts by one symbol at a time, so a prefix that many rows share is compared once for each.
SortedRows::SortedRows(const Rows& rows) : order(rows.size()), shared(rows.size()) {
  struct Group {
    size_t begin, end, depth;  // rows that agree on their first `depth` symbols
  };
  constexpr uint64_t kEnded = 0;
  std::iota(order.begin(), order.end(), 0);
  std::vector<uint64_t> keys(rows.size());  // the next symbol, then the row
  std::vector<Group> groups = {{0, rows.size(), 0}};
  while (!groups.empty()) {
    const auto [begin, end, depth] = groups.back();
    groups.pop_back();
    for (size_t i = begin; i < end; ++i) {
      const Sequence sequence = rows[order[i]];
      keys[i] = (depth < sequence.size() ? sequence[depth].bits + uint64_t(1) : kEnded) << 32 | order[i];
    }
    const std::span<uint64_t> group_keys(keys.data() + begin, end - begin);
    if (!std::ranges::is_sorted(group_keys)) std::ranges::sort(group_keys);
    for (size_t first = begin, last; first < end; first = last) {
      const uint64_t symbol = keys[first] >> 32;
      for (last = first; last < end && keys[last] >> 32 == symbol; ++last) {
        order[last] = uint32_t(keys[last]);
        if (last > begin) shared[last] = int(depth);
      }
      if (symbol != kEnded && last - first > 1) groups.push_back({first, last, depth + 1});
    }
  }
}

}  // namespace toyfast
