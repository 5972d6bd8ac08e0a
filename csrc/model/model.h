#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/config.h"
#include "model/matrix.h"
#include "model/screen.h"
#include "support/buffer.h"
#include "support/team.h"

namespace toyfast {

struct Linear {
  Matrix weight;
  const float* bias = nullptr;
  Matrix next;  // of the same type: the weights that a pass reads after these, or else these
};

struct Norm {
  const float *gain = nullptr, *bias = nullptr;
  int size = 0;
};

struct Layer {
  Norm attention_norm, query_norm, key_norm, mlp_norm;
  Linear query, key, value, attention_output, gate, up, down;
};

// A judge that reads one node of a row need not make the last layer's keys and values for all the others.
// Its query goes backwards through the key weights, attends to the layer's inputs themselves, and their
// weighted mean goes through the value weights. The key bias moves all scores alike, and so drops out.
struct FoldedHead {
  Linear transposed_key, value;
};

// A Config and its packed weights. Once loaded it is only read, so any number of calls may share it.
class Model {
 public:
  // Named as in toyfast.config.tensor_shapes.
  struct Tensors {
    std::map<std::string, TensorView> matrices, vectors;
  };

  Model(Config settings, const Tensors& tensors, const Kernels& isa, int thread_count, Interrupt& interrupt);

  void expect_language_model() const;
  // Whether the weights stay in cache from one pass to the next, so that each thread may read them all.
  bool is_small() const { return is_small_; }
  size_t weight_bytes() const { return weight_bytes_; }

  struct Vector {
    std::vector<float> padded;  // to a multiple of kLanes
    int size;
  };
  std::map<std::string, Matrix> matrices;
  std::map<std::string, Vector> vectors;

  const Config config;
  const Kernels& kernels;
  const int threads;

  Matrix token_embedding, position_embedding, segment_embedding;
  const float* rotary_frequencies = nullptr;
  Norm embedding_norm, final_norm, head_norm;
  std::vector<Layer> layers;
  std::vector<Linear> head;      // the hidden layers, then the output
  std::optional<Screen> screen;  // of a language model's output

  std::vector<FoldedHead> folded_heads;  // of the last layer, or none

  // Where few enough inputs are possible, a row for each: its embedding, query, key and value in the first
  // layer. Forward::tabulate_first_layer fills it.
  std::optional<Table> first_layer;

 private:
  class Loader;
  void connect(Loader& loader);
  void fold_last_attention(Loader& loader);
  void link_weights();

  std::vector<Buffer> memory_;  // the tensors, then each copy of a part of one
  std::vector<float> zeros_;
  size_t weight_bytes_ = 0;
  bool is_small_ = false;
};

}  // namespace toyfast
