#include "runtime/evaluate.h"

#include <algorithm>
#include <cmath>

#include "runtime/sampler.h"
#include "runtime/schedule.h"
#include "support/refusal.h"

namespace toyfast {
namespace {

// Repeated rows add no nodes, so this bounds how many wait for one pass.
constexpr size_t kMaxWaitingRows = 1024;

// The part of a row that goes through the model, and the part of that whose outputs are read.
struct Extent {
  int length;
  Reads reads;
};

Extent whole(Sequence row) { return {int(row.size()), {0, int(row.size())}}; }

struct ComputedRow {
  size_t row;
  NodeId last;
};

// Runs every row through the model, about a chunk of nodes at a time, and hands each lot to `collect`.
void evaluate(const Model& model, const Rows& rows, Interrupt& interrupt, Keep keep,
              const std::function<Extent(size_t)>& extent_of,
              const std::function<void(Stream&, std::span<const ComputedRow>)>& collect) {
  const SortedRows sorted(rows);
  std::vector<size_t> nodes_before(rows.size() + 1);
  for (size_t i = 0; i < rows.size(); ++i) {
    const int length = int(rows[sorted.order[i]].size()), shared = sorted.shared[i];
    nodes_before[i + 1] =
        nodes_before[i] + (model.config.causal || shared == length ? length - shared : length);
  }
  const size_t nodes = nodes_before.back(), chunk = Forward::chunk_rows(model), longest = rows.longest();
  const size_t worth_a_stream = std::max(4 * longest, model.is_small() ? chunk / 2 : 4 * chunk);
  const int streams = choose_streams(model, nodes / worth_a_stream);
  // One lot's nodes: up to a chunk and one more row, beside the path that is left from the lot before.
  const size_t capacity = std::min(chunk + 2 * longest, (rows.size() + 1) * longest);

  interrupt.expect(rows.size());
  WorkQueue queue(rows.size(), streams);
  const auto end_of = [&](size_t begin, size_t) {
    const size_t left = nodes - nodes_before[begin];
    const size_t wanted = streams == 1 ? left + 1 : std::clamp(left / (2 * streams), chunk / 2, 32 * chunk);
    return size_t(std::ranges::upper_bound(nodes_before, nodes_before[begin] + wanted) -
                  nodes_before.begin() - 1);
  };
  run_streams(model, interrupt, streams, int(capacity), keep, [&](Stream& stream) {
    std::vector<ComputedRow> waiting;
    const auto flush = [&] {
      stream.compute();
      collect(stream, waiting);
      for (const ComputedRow& row : waiting) stream.tree.release(row.last);
      interrupt.advance(waiting.size());
      waiting.clear();
    };
    for (auto range = queue.claim(end_of); range.first < range.second; range = queue.claim(end_of)) {
      for (size_t i = range.first; i < range.second; ++i) {
        const size_t row = sorted.order[i];
        const Extent extent = extent_of(row);
        if (extent.reads.begin >= extent.reads.end) continue;
        waiting.push_back({row, stream.tree.insert(rows[row].first(extent.length), extent.reads)});
        if (stream.tree.fresh().size() >= chunk || waiting.size() >= kMaxWaitingRows) flush();
      }
    }
    flush();
  });
}

// Runs the head once on each distinct node that the rows read, then calls use(row, depth, outputs, thread)
// for each row that reads it, right after begin(outputs, thread).
template <class Begin, class Use>
void read_each_node(const Model& model, Stream& stream, std::span<const ComputedRow> computed,
                    const std::function<Extent(size_t)>& extent_of, const Begin& begin, const Use& use) {
  std::vector<std::pair<NodeId, size_t>> reads;
  for (const auto [row, last] : computed) {
    const int first_read = extent_of(row).reads.begin;
    for (NodeId id = last; id != kNoNode && stream.tree[id].depth >= first_read;
         id = stream.tree[id].parent) {
      reads.emplace_back(id, row);
    }
  }
  std::ranges::sort(reads);
  std::vector<size_t> starts;
  for (size_t i = 0; i < reads.size(); ++i) {
    if (i == 0 || reads[i].first != reads[i - 1].first) starts.push_back(i);
  }
  starts.push_back(reads.size());
  stream.forward.read_out(
      starts.size() - 1,
      [&](size_t index, float* state) {
        std::copy_n(stream.store.state(reads[starts[index]].first), model.config.width, state);
      },
      [&](size_t index, const float* outputs, int thread) {
        begin(outputs, thread);
        for (size_t i = starts[index]; i < starts[index + 1]; ++i) {
          use(reads[i].second, stream.tree[reads[i].first].depth, outputs, thread);
        }
      });
}

void pool(const Config& config, Pooling pooling, const Stream& stream, NodeId last, float* pooled) {
  std::fill_n(pooled, config.width, 0.0f);
  int count = 0;
  for (NodeId id = last; id != kNoNode; id = stream.tree[id].parent) {
    const Node& node = stream.tree[id];
    if (pooling == Pooling::kFirst && node.depth > 0) continue;
    if (pooling == Pooling::kSecondSegmentMean && !node.symbol.second_segment()) break;
    const float* state = stream.store.state(id);
    for (int i = 0; i < config.width; ++i) pooled[i] += state[i];
    ++count;
    if (pooling == Pooling::kLast) break;
  }
  for (int i = 0; i < config.width && count > 1; ++i) pooled[i] /= float(count);
}

}  // namespace

void score(const Model& model, const Rows& rows, Interrupt& interrupt, float* scores) {
  const Config& config = model.config;
  if (!config.is_judge()) throw Refusal("expected a judge, got a language model");
  const auto extent_of = [&](size_t row) {
    const int length = int(rows[row].size());
    return Extent{length,
                  {config.pools_only(Pooling::kLast) ? length - 1 : 0,
                   config.pools_only(Pooling::kFirst) ? 1 : length}};
  };
  evaluate(model, rows, interrupt, Keep::kFinalState, extent_of, [&](Stream& stream, auto computed) {
    stream.forward.read_out(
        computed.size(),
        [&](size_t index, float* state) {
          pool(config, config.pooling, stream, computed[index].last, state);
          if (config.second_pooling == Pooling::kNone) return;
          pool(config, config.second_pooling, stream, computed[index].last, state + config.width);
        },
        [&](size_t index, const float* outputs, int) {
          const size_t row = computed[index].row;
          if (!std::all_of(outputs, outputs + config.outputs,
                           [](float value) { return std::isfinite(value); })) {
            throw Refusal("row ", row, ": the judge's score is not finite: its activations overflow float32");
          }
          std::copy_n(outputs, config.outputs, scores + row * config.outputs);
        });
  });
}

void logprobs(const Model& model, const Rows& rows, Interrupt& interrupt, std::span<float* const> targets) {
  model.expect_language_model();
  for (size_t row = 0; row < rows.size(); ++row) {
    if (rows.prompt_length(row) == 0)
      throw Refusal("row ", row, ": the prompt is empty; expected at least one token");
  }
  const auto extent_of = [&](size_t row) {
    const int length = int(rows[row].size()) - 1;
    return Extent{length, {rows.prompt_length(row) - 1, length}};
  };
  evaluate(model, rows, interrupt, Keep::kFinalState, extent_of, [&](Stream& stream, auto computed) {
    std::vector<Distribution> distributions(stream.team.threads(), {model.kernels, model.config.outputs});
    read_each_node(
        model, stream, computed, extent_of,
        [&](const float* outputs, int thread) { distributions[thread].reset(outputs); },
        [&](size_t row, int depth, const float*, int thread) {
          const int next = rows[row][depth + 1].token();
          targets[row][depth + 1 - rows.prompt_length(row)] = distributions[thread].logprob(next);
        });
  });
}

void logits(const Model& model, const Rows& rows, Interrupt& interrupt, std::span<float* const> targets) {
  model.expect_language_model();
  const size_t outputs = model.config.outputs;
  const auto extent_of = [&](size_t row) { return whole(rows[row]); };
  evaluate(model, rows, interrupt, Keep::kFinalState, extent_of, [&](Stream& stream, auto computed) {
    read_each_node(
        model, stream, computed, extent_of, [](const float*, int) {},
        [&](size_t row, int depth, const float* values, int) {
          std::copy_n(values, outputs, targets[row] + depth * outputs);
        });
  });
}

void activations(const Model& model, const Rows& rows, Interrupt& interrupt,
                 std::span<float* const> targets) {
  const Config& config = model.config;
  const auto extent_of = [&](size_t row) { return whole(rows[row]); };
  evaluate(model, rows, interrupt, Keep::kResidualStream, extent_of, [&](Stream& stream, auto computed) {
    for (const auto [row, last] : computed) {
      for (NodeId id = last; id != kNoNode; id = stream.tree[id].parent) {
        for (int level = 0; level <= config.layers; ++level) {
          float* target = targets[row] + (level * rows[row].size() + stream.tree[id].depth) * config.width;
          std::copy_n(stream.store.state(id, level), config.width, target);
        }
      }
    }
  });
}

void read_out(const Model& model, const float* residuals, size_t count, Interrupt& interrupt,
              float* outputs) {
  model.expect_language_model();
  const size_t width = model.config.width, size = model.config.outputs;
  Team team(model.threads, interrupt);
  Forward(model, team)
      .read_out(
          count, [&](size_t index, float* state) { std::copy_n(residuals + index * width, width, state); },
          [&](size_t index, const float* values, int) { std::copy_n(values, size, outputs + index * size); },
          true);
}

}  // namespace toyfast
