#include "support/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace toyfast {
namespace {

constexpr size_t kLineBytes = 64, kLineFloats = kLineBytes / sizeof(float);
constexpr size_t kHugePage = size_t(2) << 20;

// Large buffers are mapped directly: they get huge pages, and go back to the system when they are freed.
struct Mapping {
  explicit Mapping(size_t size)
      // Room for a whole context may exceed the machine's memory, though few calls touch much of it.
      : start(
            mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
        bytes(size) {
    if (start == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    madvise(start, bytes, MADV_HUGEPAGE);
#endif
  }
  Mapping(const Mapping&) = delete;
  ~Mapping() { munmap(start, bytes); }

  void* const start;
  const size_t bytes;
};

// Mappings that wait for the next call. There is no lock, which a fork could leave held.
constexpr size_t kLargestSpare = size_t(320) << 20;
std::atomic<Mapping*> spares[2];

void keep_as_spare(Mapping* mapping) {
  // The system may take the pages back whenever it is short of them.
  madvise(mapping->start, mapping->bytes, MADV_FREE);
  for (auto& spare : spares) {
    if (!(mapping = spare.exchange(mapping))) return;
  }
  delete mapping;
}

// Spares that are too small are let go, so that they never add to a call's own memory.
Mapping* spare_or_new(size_t bytes) {
  for (auto& spare : spares) {
    std::unique_ptr<Mapping> mapping(spare.exchange(nullptr));
    if (mapping && mapping->bytes >= bytes) return mapping.release();
  }
  return new Mapping(bytes);
}

}  // namespace

Buffer::Buffer(size_t count, Pages pages) : count_(count) {
  const size_t bytes = round_up(std::max<size_t>(count, 1) * sizeof(float), kLineBytes);
  if (bytes < kHugePage) {
    data_.reset(static_cast<float*>(std::aligned_alloc(kLineBytes, bytes)), std::free);
    if (!data_) throw std::bad_alloc();
    return;
  }
  const size_t mapped = round_up(bytes, kHugePage);
  const auto mapping = pages == Pages::kReused && mapped <= kLargestSpare
                           ? std::shared_ptr<Mapping>(spare_or_new(mapped), keep_as_spare)
                           : std::make_shared<Mapping>(mapped);
  data_ = {mapping, static_cast<float*>(mapping->start)};
}

float* Buffer::reserve(size_t count) {
  if (count > count_) *this = Buffer(std::max(count, 2 * count_));
  return data();
}

Table::Table(size_t columns, size_t rows, Pages pages) : stride_(round_up(columns, kLineFloats)) {
  // Rows that lie a multiple of 1 KB apart would crowd into a few of the cache's sets.
  if (stride_ % 256 == 0) stride_ += kLineFloats;
  if (rows > 0) buffer_ = Buffer(rows * stride_, pages);
}

}  // namespace toyfast
