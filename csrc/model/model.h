#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/config.h"
#include "model/matrix.h"
#include "support/buffer.h"
#include "support/team.h"

namespace toyfast {

struct Linear {
  Matrix weight;
  const float* bias = nullptr;
};

struct Norm {
  const float *gain = nullptr, *bias = nullptr;
  int size = 0;
};

struct Layer {
  Norm attention_norm, query_norm, key_norm, mlp_norm;
  Linear query, key, value, attention_output, gate, up, down;
};

// A Config and its packed weights. Once loaded it is only read, so any number of calls may share it.
class Model {
 public:
  // Named as in toyfast.config.tensor_shapes.
  struct Tensors {
    std::map<std::string, TensorView> matrices, vectors;
  };

  Model(Config settings, const Tensors& tensors, const Kernels& isa, int thread_count, Interrupt& interrupt);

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
  std::vector<Linear> head;  // the hidden layers, then the output

  // Where few enough inputs are possible, a row for each: its embedding, query, key and value in the first
  // layer. Forward::tabulate_first_layer fills it.
  std::optional<Table> first_layer;

 private:
  void pack(const Tensors& tensors, Interrupt& interrupt);
  void connect();
  const Matrix& find_matrix(const std::string& name, int outputs, int inputs) const;
  const float* find_vector(const std::string& name, int size) const;
  Linear find_linear(const std::string& name, int outputs, int inputs) const;
  Norm find_norm(const std::string& name, int size) const;

  Buffer memory_;
  size_t weight_bytes_ = 0;
  bool is_small_ = false;
};

}  // namespace toyfast
