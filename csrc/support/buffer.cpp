#include "support/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>

namespace toyfast {
namespace {

constexpr size_t kLineBytes = 64, kLineFloats = kLineBytes / sizeof(float);
constexpr size_t kHugePage = size_t(2) << 20;

// Large buffers are mapped directly: they get huge pages, and go back to the system when they are freed.
bool is_mapped(size_t bytes) { return bytes >= kHugePage; }

}  // namespace

Buffer::Buffer(size_t count) : count_(count) {
  size_t bytes = round_up(std::max<size_t>(count, 1) * sizeof(float), kLineBytes);
  void* memory = nullptr;
  if (is_mapped(bytes)) {
    bytes = round_up(bytes, kHugePage);
    // Room for a whole context may exceed the machine's memory, though few calls touch much of it.
    memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  } else if (!(memory = std::aligned_alloc(kLineBytes, bytes))) {
    throw std::bad_alloc();
  }
  data_ = {static_cast<float*>(memory), Release{bytes}};
}

void Buffer::Release::operator()(float* data) const {
  if (is_mapped(bytes)) {
    munmap(data, bytes);
  } else {
    std::free(data);
  }
}

float* Buffer::reserve(size_t count) {
  if (count > count_) *this = Buffer(std::max(count, 2 * count_));
  return data();
}

Table::Table(size_t columns, size_t rows) : stride_(round_up(columns, kLineFloats)) {
  // Rows that lie a multiple of 1 KB apart would crowd into a few of the cache's sets.
  if (stride_ % 256 == 0) stride_ += kLineFloats;
  reserve(rows);
}

}  // namespace toyfast
