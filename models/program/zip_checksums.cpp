#include "models/program/export_files.h"

#include <archive.h>
#include <archive_entry.h>
#include <memory>
#include "sim/base/errors.h"
#include "sim/io/strings.h"

namespace starling {

void require_zip_checksums(std::string_view bytes, const std::string& source) {
  const std::unique_ptr<archive, int (*)(archive*)> zip(archive_read_new(), archive_read_free);
  const auto refusal = [&](const char* member) {
    const char* cause = archive_error_string(zip.get());
    return InputError({source},
                      text("this file is damaged or cut short ({}{}); save or copy it again",
                           member != nullptr ? quote(member) + ": " : "",
                           cause != nullptr ? trimmed(cause) : "it has no end"));
  };
  archive_read_support_format_zip_seekable(zip.get());
  if (archive_read_open_memory(zip.get(), bytes.data(), bytes.size()) != ARCHIVE_OK)
    throw refusal(nullptr);
  std::string block(std::size_t{1} << 18U, '\0');
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(zip.get(), &entry)) != ARCHIVE_EOF;) {
    // A name that the locale cannot spell is only a warning.
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) throw refusal(nullptr);
    while (const la_ssize_t count = archive_read_data(zip.get(), block.data(), block.size())) {
      if (count < 0) throw refusal(archive_entry_pathname(entry));
    }
  }
}

}  // namespace starling
