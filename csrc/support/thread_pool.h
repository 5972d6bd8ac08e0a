#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace toyfast {

// Makes this thread treat subnormal floats as zero, which is far faster, until it goes out of scope.
class FlushSubnormals {
 public:
  FlushSubnormals();
  ~FlushSubnormals();
  FlushSubnormals(const FlushSubnormals&) = delete;

 private:
  unsigned long saved_ = 0;
};

// Threads that help one caller at a time. They spin for a moment after each job, then sleep.
// A pool is never destroyed, so exit has no threads to join, and a forked child starts with no pools.
class ThreadPool {
 public:
  using Task = std::function<void(int task, int thread)>;
  struct GiveBack {
    void operator()(ThreadPool* pool) const;
  };
  using Lease = std::unique_ptr<ThreadPool, GiveBack>;

  // An idle pool of `threads` threads, the caller among them.
  static Lease lease(int threads);

  // Runs tasks [0, count), with the caller as thread 0, and rethrows the first exception.
  // `while_waiting` is called now and then if the caller runs out of tasks before the others.
  void run(int count, const Task& task, const std::function<void()>& while_waiting);

 private:
  explicit ThreadPool(int threads);
  void keep_helpers_away();
  void help(int thread);
  void claim_tasks(int thread);
  void perform(int task, int thread);
  void wake_sleepers();

  const int threads_;
  std::vector<std::thread> helpers_;
  int callers_cpu_ = -1;
  // These three change only while no task is unfinished.
  const Task* task_ = nullptr;
  int count_ = 0;
  std::exception_ptr error_;

  alignas(64) std::atomic<int> unclaimed_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::atomic<int> sleepers_ = 0;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace toyfast
