// Public API.
#pragma once

#include "sim/base/code_table.h"

namespace starling {

enum class OpCode : std::uint16_t {};

/// All that the data plane knows of one kind of op. An op is a struct of its arguments with one of
/// these, called `kOp`.
struct OpName {
  OpCode code;
  std::string_view name;  ///< A literal.
  /// It cannot fail, so two equal ones may be computed once, whichever device made them.
  bool may_be_shared = false;
  /// It runs although an input has diverged. That input then has no data.
  bool outvotes_diverged = false;
};

/// The code of a plug-in's op. Each op of a run needs another `number`, below 32,768.
constexpr OpCode user_op(std::uint16_t number) {
  return static_cast<OpCode>(kFirstUserCode + number);
}

CodeTable<OpName>& op_table();
inline std::string name_of(OpCode code) { return std::string(op_table().at(code).name); }

}  // namespace starling
