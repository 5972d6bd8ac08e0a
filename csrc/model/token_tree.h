#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/config.h"

namespace toyfast {

// All that two sequences must agree on to share a node: a token, its segment, and how many positions masked
// tokens used up just before it.
struct Symbol {
  static constexpr int kTokenBits = 20, kMaxSkipped = 1023;
  uint32_t bits;  // skipped, token, segment

  static Symbol of(int token, bool second_segment) { return {uint32_t(token) << 1 | second_segment}; }
  // `token` after `previous`, which is null at the start of a row.
  static Symbol next(const Config& config, const Symbol* previous, int token, bool in_response);
  Symbol after_skipping(int positions) const { return {bits | uint32_t(positions) << (kTokenBits + 1)}; }

  int token() const { return int(bits >> 1 & ((1 << kTokenBits) - 1)); }
  bool second_segment() const { return bits & 1; }
  int skipped() const { return int(bits >> (kTokenBits + 1)); }
  bool operator==(const Symbol&) const = default;
};

using Sequence = std::span<const Symbol>;
using NodeId = int32_t;
constexpr NodeId kNoNode = -1;

struct Node {
  Symbol symbol;
  NodeId parent;
  int depth, position;
  int references;  // its children, and whoever holds it
  bool is_read;    // whether anyone needs its output, and not only its keys and values
};

// The depths [begin, end) of a sequence whose outputs are read.
struct Reads {
  int begin, end;
  bool contains(int depth) const { return begin <= depth && depth < end; }
};

// A prefix tree of bounded size. A node lives as long as someone holds it or one of its descendants; then its
// id, and so its place in the NodeStore, is used again.
class TokenTree {
 public:
  TokenTree(const Config& config, int capacity) : config_(config), capacity_(capacity) {}

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  bool is_causal() const { return config_.causal; }
  int room() const { return capacity_ - int(nodes_.size() - free_.size()); }

  // How many of a sequence's nodes `insert` would find in place.
  int shared_length(Sequence sequence, Reads reads) const;
  // Adds a sequence and returns its last node, held. It shares nodes with the sequence inserted before it,
  // so sequences should come in sorted order.
  NodeId insert(Sequence sequence, Reads reads);
  // Adds one node, which nobody holds yet.
  NodeId grow(NodeId parent, Symbol symbol, bool is_read);

  void hold(NodeId id) { ++nodes_[id].references; }
  void release(NodeId id);

  // The nodes that have not been computed yet, parents first.
  std::span<const NodeId> fresh() const { return fresh_; }
  void mark_computed() { fresh_.clear(); }

 private:
  const Config& config_;
  const int capacity_;
  std::vector<Node> nodes_;
  std::vector<NodeId> free_, fresh_;
  std::vector<NodeId> trail_;  // the path of the sequence inserted last, whose end is held
};

}  // namespace toyfast
