// The C++ side of toyfast.Config, which documents and checks each field.
#pragma once

#include <optional>
#include <vector>

#include "kernels/kernels.h"

namespace toyfast {

enum class NormKind { kLayer, kRms };
enum class NormPlacement { kPre, kPost, kParallel };
enum class SecondSegment { kResponse, kSeparator, kAfterSeparator };
enum class Pooling { kNone, kLast, kFirst, kMean, kSecondSegmentMean };

struct Config {
  int vocab_size = 0, context = 0, width = 0, layers = 0;
  int heads = 0, kv_heads = 0, head_dim = 0, mlp_width = 0, outputs = 0;

  float embedding_scale = 1;
  int position_rows = 0;
  bool segment_embedding = false, embedding_norm = false;

  SecondSegment second_segment = SecondSegment::kResponse;
  std::optional<int> separator, second_segment_position;

  bool causal = true;
  float query_scale = 1;
  int rotary_dim = 0;
  bool qk_norm = false;

  NormKind norm = NormKind::kLayer;
  float norm_eps = 1e-5f;
  bool norm_eps_outside = false;
  NormPlacement norm_placement = NormPlacement::kPre;
  bool final_norm = true;

  Activation activation = Activation::kGeluTanh;
  bool gated = false;

  Pooling pooling = Pooling::kNone, second_pooling = Pooling::kNone;
  bool head_norm = false;
  std::vector<int> head_widths;
  Activation head_activation = Activation::kTanh;
  bool tied = false;

  bool is_judge() const { return pooling != Pooling::kNone; }
  int query_width() const { return heads * head_dim; }
  int key_width() const { return kv_heads * head_dim; }
  int pooled_width() const { return second_pooling == Pooling::kNone ? width : 2 * width; }
  // Whether a judge reads only this kind of node.
  bool pools_only(Pooling kind) const { return pooling == kind && second_pooling == Pooling::kNone; }
  bool has_segments() const {
    return segment_embedding || second_segment_position || pooling == Pooling::kSecondSegmentMean ||
           second_pooling == Pooling::kSecondSegmentMean;
  }
};

}  // namespace toyfast
