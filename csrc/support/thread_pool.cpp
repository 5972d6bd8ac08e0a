#include "support/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace toyfast {
namespace {

using namespace std::chrono_literals;

#if defined(__x86_64__)
constexpr unsigned long kFlushBits = 0x8040;
unsigned long float_mode() { return _mm_getcsr(); }
void set_float_mode(unsigned long mode) { _mm_setcsr(unsigned(mode)); }
void relax() { _mm_pause(); }
#elif defined(__aarch64__)
constexpr unsigned long kFlushBits = 1ul << 24;
unsigned long float_mode() {
  unsigned long mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(unsigned long mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void relax() { asm volatile("yield"); }
#else
constexpr unsigned long kFlushBits = 0;
unsigned long float_mode() { return 0; }
void set_float_mode(unsigned long) {}
void relax() {}
#endif

// Whether `ready` came true within the time that is worth spinning for.
template <class Condition>
bool spin_until(Condition ready) {
  const auto deadline = std::chrono::steady_clock::now() + 300us;
  do {
    for (int spin = 0; spin < 64; ++spin) {
      if (ready()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

struct IdlePools {
  std::mutex mutex;
  std::vector<ThreadPool*> pools;
};

IdlePools* idle = [] {
  // The parent's threads do not exist in the child, and one of them may have held the mutex.
  pthread_atfork(nullptr, nullptr, [] { idle = new IdlePools; });
  return new IdlePools;
}();

}  // namespace

FlushSubnormals::FlushSubnormals() : saved_(float_mode()) { set_float_mode(saved_ | kFlushBits); }
FlushSubnormals::~FlushSubnormals() { set_float_mode(saved_); }

ThreadPool::Lease ThreadPool::lease(int threads) {
  const std::lock_guard lock(idle->mutex);
  auto& pools = idle->pools;
  const auto found = std::ranges::find(pools, threads, &ThreadPool::threads_);
  if (found == pools.end()) return Lease(new ThreadPool(threads));
  Lease pool(*found);
  pools.erase(found);
  return pool;
}

void ThreadPool::GiveBack::operator()(ThreadPool* pool) const {
  const std::lock_guard lock(idle->mutex);
  pool->callers_cpu_ = -1;  // the next caller may be allowed other CPUs
  idle->pools.push_back(pool);
}

ThreadPool::ThreadPool(int threads) : threads_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) helpers_.emplace_back(&ThreadPool::help, this, thread);
  } catch (const std::system_error&) {
    // Any thread may claim any task, so the ones that the system allowed do all the work.
  }
}

void ThreadPool::run(int count, const Task& task, const std::function<void()>& while_waiting) {
  keep_helpers_away();
  task_ = &task;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count - 1;
  wake_sleepers();
  perform(0, 0);
  claim_tasks(0);

  const auto finished = [this] { return unfinished_ == 0; };
  while (!spin_until(finished)) {
    while_waiting();
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait_for(lock, 20ms, finished);
    --sleepers_;
  }
  if (failed_) {
    failed_ = false;
    std::rethrow_exception(std::exchange(error_, nullptr));
  }
}

// Linux often wakes a thread on the CPU of the one that woke it, above all in a virtual machine, and can take
// longer than a whole call to move it. So helpers may use any of the caller's CPUs but the one it is on.
void ThreadPool::keep_helpers_away() {
#if defined(__linux__)
  const int cpu = sched_getcpu();
  cpu_set_t allowed;
  if (cpu == std::exchange(callers_cpu_, cpu) || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  if (CPU_COUNT(&allowed) > 1) CPU_CLR(cpu, &allowed);
  for (std::thread& helper : helpers_)
    pthread_setaffinity_np(helper.native_handle(), sizeof allowed, &allowed);
#endif
}

void ThreadPool::help(int thread) {
  const FlushSubnormals flush;
  const auto has_work = [this] { return unclaimed_ > 0; };
  for (;;) {
    if (!spin_until(has_work)) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      if (!has_work()) changed_.wait(lock);
      --sleepers_;
    }
    claim_tasks(thread);
  }
}

void ThreadPool::claim_tasks(int thread) {
  for (int left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    perform(count_ - left, thread);
    left = unclaimed_;
  }
}

void ThreadPool::perform(int task, int thread) {
  try {
    if (!failed_) (*task_)(task, thread);
  } catch (...) {
    if (!failed_.exchange(true)) error_ = std::current_exception();
  }
  if (--unfinished_ == 0 && thread != 0) wake_sleepers();
}

void ThreadPool::wake_sleepers() {
  if (sleepers_ == 0) return;
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

}  // namespace toyfast
