#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "support/thread_pool.h"

namespace toyfast {

struct Interrupted : std::exception {};

// Lets a caller stop a long call. Only the thread that made it asks `should_stop`, a few times a second.
class Interrupt {
 public:
  explicit Interrupt(std::function<bool()> should_stop = [] { return false; });
  void poll();
  // Polls, then throws Interrupted if the call should stop.
  void check();

 private:
  std::function<bool()> should_stop_;
  std::thread::id owner_;
  std::chrono::steady_clock::time_point next_poll_;
  std::atomic<bool> stopped_ = false;
};

// The threads that work on one stream of forward passes.
class Team {
 public:
  Team(int threads, Interrupt& interrupt);

  int threads() const { return threads_; }
  Interrupt& interrupt() const { return interrupt_; }

  // Cuts [0, count) into at most `pieces` even ranges, and calls work(begin, end, thread) for each.
  template <class Work>
  void split(size_t count, size_t pieces, const Work& work) {
    pieces = std::min(pieces, count);
    if (pieces <= 1 || threads_ == 1) return work(size_t(0), count, 0);
    const auto piece = [&](int index, int thread) {
      work(count * index / pieces, count * (index + 1) / pieces, thread);
    };
    pool_->run(int(pieces), std::cref(piece), [this] { interrupt_.poll(); });
  }

 private:
  const FlushSubnormals flush_;
  const int threads_;
  Interrupt& interrupt_;
  ThreadPool::Lease pool_;
};

}  // namespace toyfast
