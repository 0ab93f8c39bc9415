#pragma once

#include "models/torch/runtime.h"
#include "sim/network/wire.h"
#include "sim/random.h"

namespace starling {

/// Replaces each of `rows` [messages, count] by what its receiver would decode, using only tensor
/// ops, none of which waits for the device. Each message has one of `keys`. Tests show that this
/// gives what encode_payload() and decode_payload() do, which also explains `absent`.
void apply_codec(const Runtime& runtime, const at::Tensor& rows, const Encoding& encoding,
                 const std::vector<RandomKey>& keys, double absent = 0);

}  // namespace starling
