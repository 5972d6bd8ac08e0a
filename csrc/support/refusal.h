#pragma once

#include <stdexcept>
#include <string>
#include <type_traits>

namespace toyfast {

// Bad input. The message joins its pieces, which are text or whole numbers.
class Refusal : public std::invalid_argument {
 public:
  template <class... Pieces>
  explicit Refusal(const char* start, const Pieces&... pieces)
      : std::invalid_argument((std::string(start) + ... + text(pieces))) {}

 private:
  template <class Piece>
  static std::string text(const Piece& piece) {
    if constexpr (std::is_integral_v<Piece>) {
      return std::to_string(piece);
    } else {
      return piece;
    }
  }
};

}  // namespace toyfast
