// Why the bound holds. A weight is w = s (q + d), with its output's scale s, a code |q| <= 127 and |d| <=
// 1/2. An input is x = t p + r, with its row's scale t and a code p. So
//
//   sum(x w) = s (t sum(p q) + sum(r q) + sum(x d)) <= s (t sum(p q) + 127 sum|r| + sum|x| / 2).
//
// The integer sum is exact. Float rounding, in the head and in the bound alike, moves the result by less than
// rounding_share() of |bias| + 128 s (sum|x| + sum|r|), and that is added too.
#include "model/screen.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace toyfast {
namespace {

constexpr int kFewestOutputs = 4096, kFewestInputs = 32;
// Sums below this cannot overflow.
constexpr double kSafeSum = 1e30;
// More than flushing subnormal numbers to zero can lose.
constexpr float kFlushedAtMost = 1e-30f;

// Twice the worst case of a sum of `inputs` terms and a few more steps.
double rounding_share(int inputs) { return (inputs + 16) * 0x1p-23; }

}  // namespace

bool Screen::pays_for(const Matrix& weight, const Kernels& kernels) {
  return kernels.bound_panels && weight.outputs() >= kFewestOutputs && weight.inputs() >= kFewestInputs;
}

Screen::Screen(const Matrix& weight, const float* bias, const Kernels& kernels, Team& team)
    : weight_(weight),
      bias_(bias),
      kernels_(kernels),
      padded_strips_(round_up(weight.packed().strips, kPanelStrips)),
      scales_(padded_strips_ * kLanes),
      raised_bias_(padded_strips_ * kLanes, -std::numeric_limits<float>::infinity()) {
  const int pairs = ceil_div(weight.inputs(), 2), strips = weight.packed().strips;
  const size_t strip_floats = size_t(pairs) * kLanes * sizeof(uint16_t) / sizeof(float);
  codes_ = Buffer(padded_strips_ * strip_floats);
  // The last panel may have strips to spare.
  std::fill_n(codes_.data() + (padded_strips_ - kPanelStrips) * strip_floats, kPanelStrips * strip_floats,
              0.0f);
  coded_ = {reinterpret_cast<uint16_t*>(codes_.data()), scales_.data(), raised_bias_.data(), pairs};
  team.split(strips, team.threads(), [&](size_t begin, size_t end, int) {
    for (size_t strip = begin; strip < end; ++strip)
      kernels.encode_strip(weight.packed(), int(strip), coded_);
  });

  largest_term_ = std::ranges::max(scales_) * kLargestCode;
  for (int output = 0; output < weight.outputs(); ++output) {
    const float size = std::abs(bias[output]);
    raised_bias_[output] = bias[output] + float(size * rounding_share(weight.inputs())) + kFlushedAtMost;
    largest_term_ = std::max(largest_term_, size);
  }
}

Screen::Search::Search(const Screen& screen, Team& team)
    : screen_(screen),
      team_(team),
      bounds_(screen.padded_strips_),
      outputs_(screen.weight_.outputs(), team.threads()) {}

bool Screen::Search::find_best(const Table& input, std::span<int> best) {
  const size_t rows = best.size();
  codes_.resize(rows * 2 * screen_.coded_.pairs);
  codings_.resize(rows);
  for (size_t row = 0; row < rows; ++row) {
    if (!encode_row(input.row(row), row)) return false;
  }

  bounds_.reserve(rows);
  const Bound job{screen_.coded_, codes_.data(),  codings_.data(),
                  int(rows),      bounds_.row(0), bounds_.stride()};
  const size_t pieces = 4 * team_.threads();
  team_.split(screen_.padded_strips_ / kPanelStrips, pieces, [&](size_t begin, size_t end, int) {
    team_.interrupt().check();
    screen_.kernels_.bound_panels(job, int(begin), int(end));
  });

  // One strip for one row takes about as long as it does for 16 rows in the whole head, or for 8 at least.
  credit_ += screen_.padded_strips_ * (rows + 8) / 32;
  team_.split(rows, pieces, [&](size_t begin, size_t end, int thread) {
    for (size_t row = begin; row < end; ++row) {
      best[row] = best_of_row(input.row(row), bounds_.row(row), outputs_.row(thread));
    }
  });
  return credit_ > 0;
}

bool Screen::Search::encode_row(const float* input, size_t row) {
  const int inputs = screen_.weight_.inputs();
  double total = 0, largest = 0;
  for (int i = 0; i < inputs; ++i) {
    total += std::abs(input[i]);
    largest = std::max<double>(largest, std::abs(input[i]));
  }
  if (!((total + 1) * (screen_.largest_term_ + 1.0) < kSafeSum)) return false;

  // The codes fit in 16 bits, and their products' sum in 32.
  const float scale =
      float(std::max({largest / 32000, total * kLargestCode * 0x1p-30, double(kSmallestScale)}));
  const float inverse = 1 / scale;
  int16_t* const codes = &codes_[row * 2 * screen_.coded_.pairs];
  double remainders = 0;
  for (int i = 0; i < inputs; ++i) {
    codes[i] = int16_t(std::lrint(input[i] * inverse));
    remainders += std::abs(input[i] - double(scale) * codes[i]);
  }
  const double rounding = rounding_share(inputs) * (kLargestCode + 1) * (total + remainders);
  codings_[row] = {scale, float(kLargestCode * remainders + total / 2 + rounding)};
  return true;
}

int Screen::Search::best_of_row(const float* input, const float* bounds, float* outputs) {
  const Kernels& kernels = screen_.kernels_;
  const PackedWeights& packed = screen_.weight_.packed();
  const auto best_of_strip = [&](int strip) {
    kernels.matmul({.weights = {packed, strip, strip + 1},
                    .upcoming = {packed, strip, strip},
                    .bias = screen_.bias_,
                    .input = input,
                    .input_stride = 0,
                    .output = {outputs, 0, nullptr},
                    .rows = 1,
                    .add_to_output = false,
                    .activation = Activation::kNone,
                    .multiplier = nullptr},
                   nullptr);
    const int first = strip * kLanes;
    return first + kernels.argmax(outputs + first, std::min(kLanes, screen_.weight_.outputs() - first));
  };

  const int likeliest = kernels.argmax(bounds, packed.strips);
  int best = best_of_strip(likeliest);
  for (int strip = 0; strip < packed.strips; ++strip) {
    if (bounds[strip] < outputs[best] || strip == likeliest) continue;
    if (--credit_ <= 0) break;
    const int rival = best_of_strip(strip);
    if (outputs[rival] > outputs[best] || (outputs[rival] == outputs[best] && rival < best)) best = rival;
  }
  return best;
}

}  // namespace toyfast
