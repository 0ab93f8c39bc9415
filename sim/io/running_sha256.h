#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>

namespace starling {

/// The SHA-256 of bytes that come in pieces.
class RunningSha256 {
 public:
  RunningSha256();

  void add(std::string_view bytes);
  /// In hexadecimal.
  std::string finish();

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state_;
};

}  // namespace starling
