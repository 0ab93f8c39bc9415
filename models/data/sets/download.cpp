#include "models/data/sets/published.h"

#include <curl/curl.h>

#include <array>
#include <boost/process/v1/args.hpp>
#include <boost/process/v1/child.hpp>
#include <boost/process/v1/io.hpp>
#include <boost/process/v1/posix.hpp>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <thread>
#include "models/data/formats/package_files.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr int kAttempts = 3;
constexpr curl_off_t kLargestDownload = curl_off_t{4} << 30U;

struct Attempt {
  std::string error;
  bool may_pass = false;
};

/// Logs every few seconds.
int show_progress(void* last_shown, curl_off_t total, curl_off_t received, curl_off_t /*to_send*/,
                  curl_off_t /*sent*/) {
  auto& last = *static_cast<std::chrono::steady_clock::time_point*>(last_shown);
  if (std::chrono::steady_clock::now() - last < std::chrono::seconds(3) || received == 0) return 0;
  last = std::chrono::steady_clock::now();
  log_info(text("  {}{}", bytes_text(static_cast<double>(received)),
                total > 0 ? " of " + bytes_text(static_cast<double>(total)) : ""));
  return 0;
}

Attempt try_download(const std::string& url, const std::string& path) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "wb"), std::fclose);
  if (!curl || !file) return {.error = "cannot write " + path};
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, file.get());
  curl_easy_setopt(curl.get(), CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl.get(), CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_CONNECTTIMEOUT, 20L);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_LIMIT, 100L);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_TIME, 30L);
  curl_easy_setopt(curl.get(), CURLOPT_MAXFILESIZE_LARGE, kLargestDownload);
  if (!PackageFiles::certificates.empty())
    curl_easy_setopt(curl.get(), CURLOPT_CAINFO, PackageFiles::certificates.c_str());
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets any.
    if (const char* file = std::getenv(variable); file != nullptr && *file != 0)
      curl_easy_setopt(curl.get(), CURLOPT_CAINFO, file);
  }
  auto last_shown = std::chrono::steady_clock::now();
  curl_easy_setopt(curl.get(), CURLOPT_XFERINFOFUNCTION, show_progress);
  curl_easy_setopt(curl.get(), CURLOPT_XFERINFODATA, &last_shown);
  curl_easy_setopt(curl.get(), CURLOPT_NOPROGRESS, 0L);
  const CURLcode result = curl_easy_perform(curl.get());
  if (result == CURLE_OK) return {};
  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  return {.error = detail[0] != 0 ? detail.data() : curl_easy_strerror(result),
          .may_pass = status >= 500 || result == CURLE_PARTIAL_FILE || result == CURLE_RECV_ERROR ||
                      result == CURLE_GOT_NOTHING ||
                      (result == CURLE_OPERATION_TIMEDOUT && status > 0)};
}

bool runs_quietly(const std::string& script, const std::string& package,
                  const std::string& folder) {
  namespace process = boost::process::v1;
  process::child shell(
      "/bin/sh", process::args({"-c", script, "sh", package, folder}),
      process::std_in<process::null, (process::std_out & process::std_err)> process::null,
      process::posix::use_vfork);
  shell.wait();
  return shell.native_exit_code() == 0;
}

}  // namespace

void download(const std::string& url, const std::string& path) {
  for (int attempt = 1;; ++attempt) {
    const Attempt result = try_download(url, path);
    if (result.error.empty()) return;
    if (!result.may_pass || attempt == kAttempts) throw std::runtime_error(result.error);
    std::this_thread::sleep_for(std::chrono::milliseconds(500) * attempt);
  }
}

bool unpack_debian_package(const std::string& package, const std::string& folder) {
  return runs_quietly(R"(cd "$2" && apt-get download "$1" && dpkg-deb -x ./*.deb .)", package,
                      folder);
}

bool unpack_python_wheel(const std::string& requirement, const std::string& folder) {
  // The platform is named so that any Python gets the same wheel. Nothing in it is run.
  return runs_quietly(
      R"(cd "$2" && python3 -m pip download --no-deps --only-binary :all: --python-version 3.12 )"
      R"(--platform manylinux_2_28_x86_64 "$1" && python3 -m zipfile -e ./*.whl .)",
      requirement, folder);
}

}  // namespace starling
