// How a call's work is spread over threads.
//
// A stream has its own tree, store and forward pass, and takes sorted rows from a queue until none are left.
// With enough work, each thread is a stream and they never wait for each other; what they lose is the few
// ancestors that both need. Otherwise there is one stream, and the threads share each of its operations.
#pragma once

#include <functional>
#include <mutex>
#include <utility>

#include "model/forward.h"

namespace toyfast {

struct Stream {
  Stream(const Model& model, Team& threads, int capacity, Keep keep)
      : team(threads),
        tree(model.config, capacity),
        // A small model touches few pages, so keeping them would cost more memory than it saves time.
        store(model.config, capacity, keep, model.is_small() ? Pages::kFresh : Pages::kReused),
        forward(model, threads) {}

  void compute() { forward.run(tree, store); }

  Team& team;
  TokenTree tree;
  NodeStore store;
  Forward forward;
};

// How many streams to run, given how many there is enough work for.
int choose_streams(const Model& model, size_t affordable);

// Runs `work` on each of `streams` streams. One alone has all the threads; otherwise each has one.
void run_streams(const Model& model, Interrupt& interrupt, int streams, int capacity, Keep keep,
                 const std::function<void(Stream&)>& work);

// Hands out items in consecutive ranges that shrink towards the end, so that streams finish together.
class WorkQueue {
 public:
  using Range = std::pair<size_t, size_t>;

  WorkQueue(size_t items, int streams) : items_(items), streams_(streams) {}

  // The next range, or an empty one. end_of(begin, share) chooses its end, given a fair number of items.
  Range claim(const std::function<size_t(size_t, size_t)>& end_of);

 private:
  const size_t items_;
  const int streams_;
  std::mutex mutex_;
  size_t next_ = 0;
};

}  // namespace toyfast
