#include "models/codecs/compression.h"

#include <cmath>

#include "sim/io/strings.h"

namespace starling {

Encoding Compression::encoding(std::int64_t count, int full_bits) const {
  Encoding result = base;
  if (base.is_uniform()) result.codec = Encoding::uniform(base.bits, full_bits).codec;
  if (base.is_sparse()) {
    result.bits = full_bits;
    result.detail = kept_count(share, count);
  }
  return result;
}

void add_codec(CodecRegistry& registry, Description description, CodecDescriptor descriptor,
               const std::function<Compression(const Settings&)>& choose) {
  if (!descriptor.payload_bytes || !descriptor.encode || !descriptor.decode)
    throw std::invalid_argument(
        text("the codec {} needs payload_bytes, encode and decode", description.name));
  descriptor.name = description.name;
  descriptor.code = code_named<Codec>(descriptor.name);
  const auto guarded = [who = "the codec " + description.name](auto function) {
    return [who, function](auto... given) {
      return naming_errors(who, [&] { return function(given...); });
    };
  };
  descriptor.encode = guarded(descriptor.encode);
  descriptor.decode =
      guarded([decode = descriptor.decode](auto payload, auto encoding, auto numbers) {
        decode(payload, encoding, numbers);
        if (!encoding.is_sparse() &&
            std::ranges::any_of(numbers, [](double each) { return std::isnan(each); }))
          throw std::range_error("it decoded a NaN");
      });
  descriptor.payload_bytes =
      guarded([length = descriptor.payload_bytes](auto count, auto encoding) {
        const std::int64_t bytes = length(count, encoding);
        return bytes >= 0 ? bytes : throw std::range_error("its payload_bytes is negative");
      });
  descriptor.has_detail = descriptor.has_detail || descriptor.is_sparse;
  registry.add(std::move(description), [choose, code = descriptor.code,
                                        bits = descriptor.least_bits](const Settings& settings) {
    Compression codec = choose ? choose(settings) : Compression{{.bits = bits}};
    codec.base.codec = code;
    return codec;
  });
  // A process may fill several catalogs from one plug-in.
  const CodecDescriptor* known = codec_table().find(descriptor.code);
  if (known == nullptr || known->name != descriptor.name) codec_table().add(std::move(descriptor));
}

Compression compression_of(const Chosen<std::function<Compression(const Settings&)>>& chosen) {
  Compression codec = (*chosen.maker)(chosen.settings);
  codec.error_feedback = codec.error_feedback || chosen.settings.is_on("error_feedback");
  codec.sends_changes = chosen.settings.is("of", "changes");
  try {
    codec.encoding(1, 32).check();
  } catch (const std::invalid_argument& error) {
    chosen.settings.fail("name", text("is refused, since {}", error.what()));
  }
  return codec;
}

CodecRegistry builtin_codecs() {
  using enum Type;
  CodecRegistry registry(
      "codec", "name",
      {{"error_feedback", kFlag, kUnset,
        "What a message loses is added to the sender's next one: p = x + e is encoded, and e "
        "becomes p - decoded(p) (Karimireddy et al., ICML 2019). So that e stays bounded, qsgd "
        "first divides p by 1 plus its variance bound, and one-bit uniform by 2. By default it is "
        "on for "
        "top-k, sign and unscaled random-k, where they carry a sender's changes."},
       {"of", kChoice, kUnset,
        "For the downlink of a synchronous server: it compresses its weights, or "
        "their changes since the client last heard from it. By default top-k, random-k, sign and "
        "qsgd take the changes.",
        kNoRange, one_of("weights", "changes")}});
  const auto add = [&](Codec codec, const char* summary, const char* source, Schema parameters,
                       int bits = 0) {
    registry.add(
        {name_of(codec), summary, source, std::move(parameters)}, [=](const Settings& settings) {
          return Compression{.base = {codec, settings.has("bits") ? settings.count("bits") : bits,
                                      settings.has("bucket") ? settings.integer("bucket") : 0,
                                      (settings.has("scale") && settings.is("scale", "tensor")) ||
                                          settings.is_on("per_tensor"),
                                      settings.is_on("unbiased")},
                             .share = settings.has("share") ? settings.number("share") : 0};
        });
  };
  const Parameter share{"share", kNumber, "0.01", "Of the numbers, to keep; at least one is.",
                        kPositiveShare};
  add(Codec::kFloat16, "IEEE 754 half precision.", "", {}, 16);
  add(Codec::kBfloat16, "The range of float32, with 8 significant bits.", "", {}, 16);
  add(Codec::kFloat32, "IEEE 754 single precision.", "", {}, 32);
  add(Codec::kFloat64, "IEEE 754 double precision.", "", {}, 64);
  add(Codec::kUniform,
      "With M the largest magnitude, each number becomes the nearest of 2^bits evenly spaced "
      "values from -M to M. The payload is M and the packed codes.",
      "",
      {{"bits", kInteger, "8", "For each number.", {.min = 1, .max = 32}},
       {"scale", kChoice, "message", "One M for the message, or for each tensor.", kNoRange,
        one_of("message", "tensor")}});
  add(Codec::kQsgd,
      "Each number becomes sign(x) |v| l / s, where |v| is its bucket's norm, s = 2^(bits-1) - 1, "
      "and l is s |x| / |v| rounded up or down at random, without bias. Codes have a fixed length.",
      "Alistarh, Grubic, Li, Tomioka and Vojnovic, QSGD, NeurIPS 2017",
      {{"bits", kInteger, "8", "For each number, its sign included.", {.min = 2, .max = 32}},
       {"bucket", kInteger, "512", "Numbers that share a norm.", kCount}});
  add(Codec::kTopK,
      "Keeps the numbers of largest magnitude, at network.precision, each with an index of "
      "ceil(log2 n) bits.",
      "Aji and Heafield, Sparse communication for distributed gradient descent, EMNLP 2017",
      {share,
       {"per_tensor", kFlag, kUnset, "Keeps that share of each tensor, and not of the whole."}});
  add(Codec::kRandomK, "Keeps a uniform draw of the numbers, each with an index.",
      "Stich, Cordonnier and Jaggi, Sparsified SGD with memory, NeurIPS 2018",
      {share,
       {"unbiased", kFlag, kUnset,
        "Divides them by the share that is kept (Wangni et al., NeurIPS 2018), in place of "
        "error feedback."}});
  add(Codec::kSign, "One bit a number, decoded as plus or minus their mean magnitude.",
      "Karimireddy, Rebjock, Stich and Jaggi, Error feedback fixes SignSGD, ICML 2019",
      {{"per_tensor", kFlag, kUnset, "One mean magnitude for each tensor, and not for the whole."}},
      1);
  return registry;
}

}  // namespace starling
