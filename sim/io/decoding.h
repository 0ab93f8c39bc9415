#pragma once

#include <string>

#include "sim/settings/settings.h"

namespace starling {

/// The key `encoding`, for any part of a config that names a text file.
Parameter encoding_parameter();

/// Text as UTF-8 with "\n" line ends. Its encoding is that of its byte-order mark, or else the
/// `encoding` of `settings`, or else UTF-8. Bytes that do not fit are an InputError at their line.
std::string decode_text(std::string bytes, const std::string& source, const Settings& settings);
/// The same for a file whose encoding no key can give.
std::string decode_text(std::string bytes, const std::string& source);

}  // namespace starling
