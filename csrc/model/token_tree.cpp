#include "model/token_tree.h"

#include <algorithm>
#include <stdexcept>

namespace toyfast {

Symbol Symbol::next(const Config& config, const Symbol* previous, int token, bool in_response) {
  if (!config.has_segments()) return of(token, false);
  if (previous && previous->second_segment()) return of(token, true);
  switch (config.second_segment) {
    case SecondSegment::kSeparator:
      return of(token, token == config.separator);
    case SecondSegment::kAfterSeparator:
      return of(token, previous && previous->token() == config.separator);
    default:
      return of(token, in_response);
  }
}

int TokenTree::shared_length(Sequence sequence, Reads reads) const {
  const int limit = int(std::min(sequence.size(), trail_.size()));
  int length = 0;
  for (; length < limit; ++length) {
    const Node& node = nodes_[trail_[length]];
    if (node.symbol != sequence[length] || (reads.contains(length) && !node.is_read)) break;
  }
  // In a bidirectional model every node depends on the whole sequence.
  const bool is_repeat = size_t(length) == sequence.size() && sequence.size() == trail_.size();
  return config_.causal || is_repeat ? length : 0;
}

NodeId TokenTree::insert(Sequence sequence, Reads reads) {
  const int shared = shared_length(sequence, reads);
  const NodeId branch = shared ? trail_[shared - 1] : kNoNode;
  if (shared) hold(branch);
  if (!trail_.empty()) release(trail_.back());
  trail_.resize(shared);
  for (int depth = shared; depth < int(sequence.size()); ++depth) {
    trail_.push_back(grow(depth ? trail_.back() : kNoNode, sequence[depth], reads.contains(depth)));
  }
  nodes_[trail_.back()].references += 2;  // the trail's hold and the caller's
  release(branch);
  return trail_.back();
}

NodeId TokenTree::grow(NodeId parent, Symbol symbol, bool is_read) {
  if (room() == 0) throw std::logic_error("the token tree is full");
  Node node{
      .symbol = symbol, .parent = parent, .depth = 0, .position = 0, .references = 0, .is_read = is_read};
  bool starts_second_segment = symbol.second_segment();
  if (parent != kNoNode) {
    hold(parent);
    node.depth = nodes_[parent].depth + 1;
    node.position = nodes_[parent].position + 1;
    starts_second_segment &= !nodes_[parent].symbol.second_segment();
  }
  if (starts_second_segment) node.position = config_.second_segment_position.value_or(node.position);
  node.position += symbol.skipped();

  if (free_.empty()) {
    free_.push_back(NodeId(nodes_.size()));
    nodes_.emplace_back();
  }
  const NodeId id = free_.back();
  free_.pop_back();
  nodes_[id] = node;
  fresh_.push_back(id);
  return id;
}

void TokenTree::release(NodeId id) {
  for (; id != kNoNode && --nodes_[id].references == 0; id = nodes_[id].parent) free_.push_back(id);
}

}  // namespace toyfast
