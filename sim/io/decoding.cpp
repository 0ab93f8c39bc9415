#include "sim/io/decoding.h"

#include <unicode/ucnv.h>

#include <algorithm>
#include <array>
#include <utility>

#include "sim/io/byte_stream.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// It is null if ICU knows no such encoding.
icu::LocalUConverterPointer strict_converter(const char* encoding) {
  UErrorCode status = U_ZERO_ERROR;
  icu::LocalUConverterPointer converter(ucnv_open(encoding, &status));
  // By default ICU puts a substitute in place of damage, which would make up a name.
  ucnv_setToUCallBack(converter.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr,
                      &status);
  return converter;
}

/// Turns `bytes` into UTF-8. If that fails, it leaves the text that comes before the fault.
bool convert_to_utf8(std::string& bytes, const char* encoding) {
  const icu::LocalUConverterPointer from = strict_converter(encoding);
  const icu::LocalUConverterPointer to = strict_converter("UTF-8");
  // Text that is UTF-8 already is only checked, so that a large file is not held twice.
  const bool is_copied = ucnv_getType(from.getAlias()) != UCNV_UTF8;
  std::string converted;
  std::string block(std::min(kBlockBytes, (4 * bytes.size()) + 4), '\0');
  std::array<UChar, 1024> pivot{};
  UChar* pivot_read = pivot.data();
  UChar* pivot_written = pivot.data();
  const char* read = bytes.data();
  const char* end = read + bytes.size();
  std::size_t length = 0;
  UErrorCode status = U_ZERO_ERROR;
  do {
    // ICU takes less than 2 GiB at a time.
    const char* until = read + std::min<std::size_t>(end - read, kBlockBytes);
    char* written = block.data();
    status = U_ZERO_ERROR;
    ucnv_convertEx(to.getAlias(), from.getAlias(), &written, block.data() + block.size(), &read,
                   until, pivot.data(), &pivot_read, &pivot_written, pivot.data() + pivot.size(), 0,
                   static_cast<UBool>(until == end), &status);
    length += written - block.data();
    if (is_copied) converted.append(block.data(), written);
  } while (status == U_BUFFER_OVERFLOW_ERROR || (U_SUCCESS(status) && read < end));
  if (is_copied) bytes = std::move(converted);
  bytes.resize(length);
  // ICU stops at a fault with some of what it has read still unwritten. Only its lines matter.
  for (; U_FAILURE(status) && pivot_read < pivot_written; ++pivot_read)
    bytes += *pivot_read < 0x80 ? static_cast<char>(*pivot_read) : '?';
  return U_SUCCESS(status);
}

void unify_line_ends(std::string& content) {
  std::size_t kept = std::min(content.find('\r'), content.size());
  for (std::size_t i = kept; i < content.size(); ++i) {
    if (content[i] == '\r' && i + 1 < content.size() && content[i + 1] == '\n') continue;
    content[kept++] = content[i] == '\r' ? '\n' : content[i];
  }
  content.resize(kept);
}

/// `key` is the one that gives the `encoding`, or empty if there is none.
std::string decoded(std::string bytes, const std::string& source, const std::string& encoding,
                    const std::string& key) {
  if (bytes.starts_with("PK\3\4"))
    throw InputError({source}, "this is a workbook or a zip archive; save it as plain text");
  UErrorCode status = U_ZERO_ERROR;
  const char* marked = ucnv_detectUnicodeSignature(
      bytes.data(), static_cast<std::int32_t>(std::min<std::size_t>(bytes.size(), 8)), nullptr,
      &status);
  const std::string used = marked != nullptr ? marked : encoding;
  const bool is_whole = convert_to_utf8(bytes, used.c_str());
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  unify_line_ends(bytes);
  const std::size_t fault = std::min(bytes.find('\0'), bytes.size());
  if (is_whole && fault == bytes.size()) return bytes;
  const auto line = static_cast<int>(std::ranges::count(bytes.substr(0, fault), '\n')) + 1;
  const std::string cure = key.empty() || marked != nullptr
                               ? "save it as UTF-8"
                               : text("save it as UTF-8, or set {} to its encoding, such as {}",
                                      key, fault < bytes.size() ? "utf-16le" : "windows-1252");
  throw InputError({source, line},
                   text("this is not {} text{}; {}", used,
                        fault < bytes.size() ? ", since it has a zero byte" : "", cure));
}

}  // namespace

Parameter encoding_parameter() {
  return {"encoding", Type::kText, kUnset,
          "For text that has no byte-order mark and is not UTF-8, such as windows-1252."};
}

std::string decode_text(std::string bytes, const std::string& source, const Settings& settings) {
  const std::string encoding = settings.has("encoding") ? settings.text("encoding") : "UTF-8";
  if (encoding.empty() || strict_converter(encoding.c_str()).isNull()) {
    settings.fail("encoding", text("is {}, but must be the name of an encoding, such as "
                                   "windows-1252, shift_jis or utf-16le",
                                   quote(encoding)));
  }
  return decoded(std::move(bytes), source, encoding, settings.path("encoding"));
}

std::string decode_text(std::string bytes, const std::string& source) {
  return decoded(std::move(bytes), source, "UTF-8", "");
}

}  // namespace starling
