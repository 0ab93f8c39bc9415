#pragma once

#include "models/backend/torch/runtime/runtime.h"
#include "models/codecs/codec.h"
#include "sim/base/random.h"

namespace starling {

/// Whether apply_codec() takes it, as it does all the built-in codecs of weights.
inline bool has_tensor_form(const Encoding& encoding) { return encoding.codec <= Codec::kSign; }

/// Replaces each of `rows` [messages, count] by what its receiver would decode, using only tensor
/// ops, none of which waits for the device. Each message has one of `keys`. Tests show that this
/// gives what encode_payload() and decode_payload() do, which also explains `absent`.
void apply_codec(const Runtime& runtime, const at::Tensor& rows, const Encoding& encoding,
                 const std::vector<RandomKey>& keys, double absent = 0);

}  // namespace starling
