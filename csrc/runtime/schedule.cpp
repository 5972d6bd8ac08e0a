#include "runtime/schedule.h"

#include <algorithm>

namespace toyfast {

int choose_streams(const Model& model, size_t affordable) {
  if (affordable >= size_t(model.threads)) return model.threads;
  // Large products keep every thread busy. Small ones do not, so there a few streams are better than one.
  return model.is_small() ? std::max(1, int(affordable)) : 1;
}

void run_streams(const Model& model, Interrupt& interrupt, int streams, int capacity, Keep keep,
                 const std::function<void(Stream&)>& work) {
  Team everyone(model.threads, interrupt);
  everyone.split(streams, streams, [&](size_t, size_t, int) {
    Team alone(1, interrupt);
    Stream stream(model, streams == 1 ? everyone : alone, capacity, keep);
    work(stream);
  });
}

WorkQueue::Range WorkQueue::claim(const std::function<size_t(size_t, size_t)>& end_of) {
  const std::lock_guard lock(mutex_);
  const size_t begin = next_, left = items_ - begin;
  if (left > 0) {
    const size_t share = streams_ == 1 ? left : ceil_div(left, 2 * streams_);
    next_ = std::clamp(end_of(begin, share), begin + 1, items_);
  }
  return {begin, next_};
}

}  // namespace toyfast
