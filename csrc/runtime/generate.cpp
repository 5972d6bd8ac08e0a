// Decoding. Each stream keeps a batch of live samples, and takes in new ones as others finish. When its tree
// is full, the newest samples go back to wait and are recomputed later, which changes none of their bits.
#include "runtime/generate.h"

#include <algorithm>
#include <deque>

#include "runtime/schedule.h"
#include "support/refusal.h"

namespace toyfast {
namespace {

// Keys and values of all streams together may take this much, or as much as the weights if that is more.
constexpr size_t kStoreBytes = size_t(256) << 20;
// A sample is taken in when there is room for this many of its tokens, or for all if they are fewer.
constexpr int kPlannedTokens = 192;
// The most draws of one prompt that are taken in together, so that they can share nodes.
constexpr size_t kMaxSharingDraws = 4096;
constexpr size_t kFewestClaimed = 12;
constexpr size_t kMaxSamples = size_t(1) << 30;

// One call, as all its streams see it. Samples are numbered in sorted order: draw k of the i-th prompt.
struct Job {
  const Model& model;
  const Rows& prompts;
  const GenerateOptions& options;
  const SortedRows sorted;
  std::vector<size_t> first_repeat;  // for each sorted prompt, the first one that is equal to it
  std::vector<bool> is_stop;         // by token
  std::vector<Completion> completions;

  int tokens_allowed(Sequence prompt) const {
    return std::min(options.max_new_tokens, model.config.context - int(prompt.size()));
  }

  // One past the last sample whose prompt equals this one's.
  size_t end_of_prompt(size_t sample) const {
    const size_t first = first_repeat[sample / options.draws];
    return (std::ranges::upper_bound(first_repeat, first) - first_repeat.begin()) * size_t(options.draws);
  }
};

struct Sample {
  Completion* completion;
  Sequence prompt;
  uint64_t key, draw;
  int tokens_left;
  NodeId node = kNoNode;  // held while the sample is live
  int chosen = 0;
};

class Decoder {
 public:
  Decoder(Job& job, WorkQueue& queue, Stream& stream, size_t batch)
      : job_(job),
        config_(job.model.config),
        queue_(queue),
        stream_(stream),
        tree_(stream.tree),
        batch_(batch),
        distributions_(stream.team.threads(), {job.model.kernels, config_.vocab_size}) {}

  void run() {
    for (bool more = claim(); more || !waiting_.empty() || !live_.empty(); more = claim()) {
      admit();
      stream_.compute();
      make_room_to_grow();
      choose_tokens();
      grow();
    }
  }

 private:
  // Takes samples from the queue to fill the batch. Returns false if it asked and there were none.
  bool claim() {
    const size_t busy = tree_.fresh().size() + waiting_.size();
    if (busy >= batch_) return true;
    const auto [begin, end] = queue_.claim([&](size_t first, size_t share) {
      share = std::max(share, std::min(kFewestClaimed, batch_));
      const size_t wanted = std::min({share, batch_ - busy, job_.completions.size() - first});
      return std::min(job_.end_of_prompt(first + wanted - 1), first + std::min(2 * share, kMaxSharingDraws));
    });
    const GenerateOptions& options = job_.options;
    uint64_t key = 0;
    for (size_t index = begin; index < end; ++index) {
      const size_t place = index / options.draws, draw = index % options.draws,
                   row = job_.sorted.order[place];
      const Sequence prompt = job_.prompts[row];
      if (index == begin || draw == 0) key = prompt_key(options.seed, prompt);
      const Sample sample{.completion = &job_.completions[row * options.draws + draw],
                          .prompt = prompt,
                          .key = key,
                          .draw = options.first_draw + index - job_.first_repeat[place] * options.draws,
                          .tokens_left = job_.tokens_allowed(prompt)};
      if (sample.tokens_left > 0) waiting_.push_back(sample);
    }
    return begin < end;
  }

  void admit() {
    const auto planned = [](const Sample& sample) { return std::min(sample.tokens_left, kPlannedTokens); };
    int64_t promised = 0;
    for (const Sample& sample : live_) promised += planned(sample);
    for (; !waiting_.empty(); waiting_.pop_front()) {
      Sample& sample = waiting_.front();
      const Sequence sequence = sequence_so_far(sample);
      const int length = int(sequence.size());
      const Reads last{length - 1, length};
      promised += planned(sample);
      if (!live_.empty() && promised + length - tree_.shared_length(sequence, last) > tree_.room()) break;
      sample.node = tree_.insert(sequence, last);
      live_.push_back(sample);
    }
  }

  Sequence sequence_so_far(const Sample& sample) {
    if (sample.completion->tokens.empty()) return sample.prompt;
    resumed_.assign(sample.prompt.begin(), sample.prompt.end());
    for (const int token : sample.completion->tokens) {
      resumed_.push_back(Symbol::next(config_, &resumed_.back(), token, true));
    }
    return resumed_;
  }

  void make_room_to_grow() {
    while (live_.size() > 1 && int(live_.size()) > tree_.room()) {
      tree_.release(live_.back().node);
      waiting_.push_front(live_.back());
      live_.pop_back();
    }
  }

  // Samples on one node are neighbours in live_, and draw from one distribution.
  void choose_tokens() {
    groups_.clear();
    for (size_t i = 0; i < live_.size(); ++i) {
      if (i == 0 || live_[i].node != live_[i - 1].node) groups_.push_back(i);
    }
    groups_.push_back(live_.size());
    const auto fill = [&](size_t group, float* state) {
      std::copy_n(stream_.store.state(live_[groups_[group]].node), config_.width, state);
    };
    const GenerateOptions& options = job_.options;
    best_.resize(groups_.size() - 1);
    if (options.sampling.is_greedy() && !options.logprobs && stream_.forward.screen_out(fill, best_)) {
      for (size_t group = 0; group < best_.size(); ++group) {
        for (Sample& sample : samples_of(group)) append(sample, best_[group]);
      }
      return;
    }
    stream_.forward.read_out(groups_.size() - 1, fill, [&](size_t group, const float* logits, int thread) {
      Distribution& distribution = distributions_[thread];
      distribution.reset(logits);
      for (Sample& sample : samples_of(group)) draw(sample, distribution);
      std::ranges::sort(samples_of(group), {}, &Sample::chosen);
    });
  }

  std::span<Sample> samples_of(size_t group) {
    return std::span(live_).subspan(groups_[group], groups_[group + 1] - groups_[group]);
  }

  void draw(Sample& sample, Distribution& distribution) const {
    const size_t step = sample.completion->tokens.size();
    append(sample, distribution.draw(job_.options.sampling, uniform(sample.key, sample.draw, step)));
    if (job_.options.logprobs) sample.completion->logprobs.push_back(distribution.logprob(sample.chosen));
  }

  void append(Sample& sample, int token) const {
    Completion& completion = *sample.completion;
    if (completion.tokens.empty()) completion.tokens.reserve(std::min(sample.tokens_left, 8));
    completion.tokens.push_back(sample.chosen = token);
    completion.stopped = job_.is_stop[token];
    --sample.tokens_left;
  }

  void grow() {
    size_t kept = 0, tokens_settled = live_.size();
    NodeId child = kNoNode;
    for (Sample& sample : live_) {
      const NodeId parent = sample.node;
      const Symbol symbol = Symbol::next(config_, &tree_[parent].symbol, sample.chosen, true);
      // A segment's own positions can run out before the context does.
      const bool has_position = !config_.position_rows ||
                                symbol.second_segment() != tree_[parent].symbol.second_segment() ||
                                tree_[parent].position + 1 < config_.position_rows;
      if (sample.tokens_left > 0 && !sample.completion->stopped && has_position) {
        if (child == kNoNode || tree_[child].parent != parent || tree_[child].symbol != symbol) {
          child = tree_.grow(parent, symbol, true);
        }
        tree_.hold(sample.node = child);
        live_[kept++] = sample;
      } else {
        tokens_settled += sample.tokens_left;
      }
      tree_.release(parent);
    }
    live_.resize(kept);
    stream_.team.interrupt().advance(tokens_settled);
  }

  Job& job_;
  const Config& config_;
  WorkQueue& queue_;
  Stream& stream_;
  TokenTree& tree_;
  const size_t batch_;                       // the nodes to aim for in a step
  std::vector<Distribution> distributions_;  // one for each thread
  std::deque<Sample> waiting_;
  std::vector<Sample> live_;
  std::vector<size_t> groups_;  // where each node's samples start in live_
  std::vector<int> best_;       // each group's likeliest token
  std::vector<Symbol> resumed_;
};

}  // namespace

std::vector<Completion> generate(const Model& model, const Rows& prompts, const GenerateOptions& options,
                                 Interrupt& interrupt) {
  const Config& config = model.config;
  model.expect_language_model();
  const size_t samples = prompts.size() * options.draws;
  if (options.draws < 1 || samples > kMaxSamples || options.max_new_tokens < 0) {
    throw Refusal("expected at least one draw, at most ", kMaxSamples, " samples and no negative length");
  }
  Job job{model, prompts, options, SortedRows(prompts), {}, std::vector<bool>(config.vocab_size), {}};
  for (const int token : options.stop) {
    if (token < 0 || token >= config.vocab_size) throw Refusal("stop token ", token, " is out of range");
    job.is_stop[token] = true;
  }
  job.completions.resize(samples);
  size_t distinct = 0, prompt_nodes = 0, tokens_allowed = 0;
  for (size_t place = 0; place < prompts.size(); ++place) {
    const Sequence prompt = prompts[job.sorted.order[place]];
    const size_t fresh = prompt.size() - job.sorted.shared[place];
    tokens_allowed += size_t(job.tokens_allowed(prompt)) * options.draws;
    job.first_repeat.push_back(fresh ? place : job.first_repeat.back());
    distinct += fresh > 0;
    prompt_nodes += fresh;
  }
  if (samples == 0) return {};

  const size_t new_tokens = std::min(options.max_new_tokens, config.context);
  const size_t longest = std::min<size_t>(prompts.longest() + new_tokens, config.context);
  const size_t budget =
      std::max(kStoreBytes, model.weight_bytes()) / NodeStore::bytes_per_node(config, Keep::kFinalState);
  const size_t chunk = Forward::chunk_rows(model);
  // Streams of their own need small weights, or batches large enough to hide the reading of large ones.
  const size_t side_by_side = std::min(options.sampling.is_greedy() ? distinct : samples, budget / longest);
  const int streams = choose_streams(model, side_by_side / (model.is_small() ? 2 : chunk / 2));
  const size_t batch = std::min(model.is_small() ? chunk / 2 : chunk, ceil_div(samples, streams));
  // The last sample can always finish, beside the path of the last prompt that was taken in.
  const size_t most_live = std::min(samples, batch + kMaxSharingDraws);
  const size_t needed = std::min(prompt_nodes + most_live * (new_tokens + 1), most_live * (longest + 1));
  const size_t capacity = std::max(std::min(budget / streams, needed + longest), 2 * longest);

  interrupt.expect(tokens_allowed);
  WorkQueue queue(samples, streams);
  run_streams(model, interrupt, streams, int(capacity), Keep::kFinalState,
              [&](Stream& stream) { Decoder(job, queue, stream, batch).run(); });
  return std::move(job.completions);
}

}  // namespace toyfast
