#pragma once

#include <cstddef>
#include <fstream>
#include <functional>
#include <string>
#include <string_view>

namespace starling {

// These read bytes a piece at a time. Each `path` names the bytes in an InputError.

inline constexpr std::size_t kBlockBytes = std::size_t{1} << 18U;

using TakePiece = std::function<void(std::string_view)>;

std::ifstream open_to_read(const std::string& path);
[[noreturn]] void refuse_size(const std::string& path, std::size_t limit);

bool is_gzip(std::string_view bytes);
void gunzip(std::string_view zipped, const std::string& path, const TakePiece& take);

/// Hands over up to `limit` bytes of a file, unzipped if it is gzip, and gives their SHA-256.
std::string stream_bytes(std::istream& file, const std::string& path, std::size_t limit,
                         const TakePiece& take);

}  // namespace starling
