// Prints this machine's float32 multiply-add rate and its memory read rate, both per second, on N threads.
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int kWidth = 16, kChains = 16;
#elif defined(__AVX__)
constexpr int kWidth = 8, kChains = 12;
#else
constexpr int kWidth = 4, kChains = 16;
#endif
using Vec = float __attribute__((vector_size(4 * kWidth)));

volatile float opaque = 0.5f;

template <class Work>
double best_seconds(int repeats, int threads, Work work) {
  double best = 1e9;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> team;
    for (int thread = 0; thread < threads; ++thread) team.emplace_back(work, thread);
    for (std::thread& member : team) member.join();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

void multiply_add(long steps) {
  const Vec factor = Vec{} + opaque;
  Vec chains[kChains];
  for (Vec& chain : chains) chain = Vec{} + opaque;
  for (long step = 0; step < steps; ++step) {
#pragma GCC unroll 16
    for (Vec& chain : chains) chain = chain * factor + factor;
  }
  for (const Vec& chain : chains) opaque = chain[0] * chain[kWidth - 1] / 2;
}

template <int kStreams>
void read_in_streams(const Vec* data, size_t count) {
  constexpr size_t kAhead = 8192 / sizeof(Vec);
  Vec sums[kStreams] = {};
  for (size_t at = 0, length = count / kStreams; at < length; ++at) {
    if (kStreams == 1) __builtin_prefetch(data + at + kAhead, 0, 0);
    for (int stream = 0; stream < kStreams; ++stream) sums[stream] += data[stream * length + at];
  }
  for (const Vec& sum : sums) opaque = sum[0] + sum[kWidth - 1];
}

}  // namespace

int main(int, char** arguments) {
  const int threads = std::atoi(arguments[1]);
  constexpr long kSteps = 20'000'000;
  const double compute_seconds = best_seconds(15, threads, [](int) { multiply_add(kSteps); });

  // About the size of the benchmarks' larger models, and on huge pages as they are.
  constexpr size_t kBytes = size_t(320) << 20;
  Vec* const data = static_cast<Vec*>(std::aligned_alloc(size_t(2) << 20, kBytes));
#ifdef MADV_HUGEPAGE
  madvise(data, kBytes, MADV_HUGEPAGE);
#endif
  std::memset(data, 0, kBytes);
  const size_t share = kBytes / sizeof(Vec) / threads;
  // Some CPUs read fastest in one stream, some in several.
  double read_seconds = 1e9;
  for (const auto read : {read_in_streams<1>, read_in_streams<4>}) {
    const auto read_share = [&](int thread) { read(&data[thread * share], share); };
    read_seconds = std::min(read_seconds, best_seconds(100, threads, read_share));
  }
  std::printf("%g %g\n", double(threads) * kSteps * kChains * kWidth / compute_seconds,
              kBytes / read_seconds);
}
