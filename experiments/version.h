#pragma once

namespace starling {

const char* starling_version();
/// Changes with any of the product's source, the compiler, or LibTorch.
const char* starling_build();

}  // namespace starling
