#include "sim/io/running_sha256.h"

#include <openssl/evp.h>

#include <array>
#include <stdexcept>

#include "sim/io/strings.h"

namespace starling {
namespace {

void check_digest_status(int status) {
  if (status != 1) throw std::runtime_error("OpenSSL could not compute a SHA-256");
}

}  // namespace

RunningSha256::RunningSha256() : state_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!state_) throw std::bad_alloc();
  check_digest_status(EVP_DigestInit(state_.get(), EVP_sha256()));
}

void RunningSha256::add(std::string_view bytes) {
  check_digest_status(EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()));
}

std::string RunningSha256::finish() {
  std::array<unsigned char, 32> digest{};
  check_digest_status(EVP_DigestFinal(state_.get(), digest.data(), nullptr));
  std::string hex;
  for (const unsigned byte : digest) hex += text("{:02x}", byte);
  return hex;
}

}  // namespace starling
