#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "support/thread_pool.h"

namespace toyfast {

struct Interrupted : std::exception {};

// Lets a caller follow a long call, and stop it. Only the thread that made it asks should_stop(done, total),
// a few times a second.
class Interrupt {
 public:
  using ShouldStop = std::function<bool(size_t, size_t)>;

  explicit Interrupt(ShouldStop should_stop = [](size_t, size_t) { return false; });
  void poll();
  // Polls, then throws Interrupted if the call should stop.
  void check();

  // The call's work, in any unit. Any thread may advance it.
  void expect(size_t total) { total_ = total; }
  void advance(size_t done) { done_ += done; }

 private:
  ShouldStop should_stop_;
  std::thread::id owner_;
  std::chrono::steady_clock::time_point next_poll_;
  std::atomic<bool> stopped_ = false;
  size_t total_ = 0;
  alignas(64) std::atomic<size_t> done_ = 0;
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
