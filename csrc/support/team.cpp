#include "support/team.h"

#include <utility>

namespace toyfast {
namespace {

constexpr std::chrono::milliseconds kPollInterval(100);

}  // namespace

Interrupt::Interrupt(ShouldStop should_stop)
    : should_stop_(std::move(should_stop)),
      owner_(std::this_thread::get_id()),
      next_poll_(std::chrono::steady_clock::now() + kPollInterval) {}

void Interrupt::poll() {
  if (stopped_ || std::this_thread::get_id() != owner_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_poll_) return;
  next_poll_ = now + kPollInterval;
  stopped_ = should_stop_(done_, total_);
}

void Interrupt::check() {
  poll();
  if (stopped_) throw Interrupted();
}

Team::Team(int threads, Interrupt& interrupt)
    : threads_(threads), interrupt_(interrupt), pool_(threads > 1 ? ThreadPool::lease(threads) : nullptr) {}

}  // namespace toyfast
