#include "experiments/catalog.h"

namespace starling {

Registry<Codec> builtin_codecs() {
  Registry<Codec> registry("codec");
  for (const Codec codec : {Codec::kFloat16, Codec::kFloat32, Codec::kFloat64}) {
    registry.add({.name = name_of(codec),
                  .summary = "Unquantized IEEE 754 numbers. Chosen by network.precision."},
                 codec);
  }
  registry.add({.name = name_of(Codec::kUniform),
                .summary = "With M the largest magnitude in the message, each number becomes the "
                           "nearest of 2^bits evenly spaced values from -M to M. The payload is M "
                           "and the packed codes. Chosen by the strategies that quantize."},
               Codec::kUniform);
  return registry;
}

}  // namespace starling
