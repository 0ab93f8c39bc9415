# Writes OUTPUT, a header that names this build. Checkpoints and plugins are checked against it.
file(GLOB_RECURSE sources ${ROOT}/sim/* ${ROOT}/models/* ${ROOT}/devices/* ${ROOT}/experiments/*)
set(hashes "")
foreach(source IN LISTS sources)
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 12 hash)
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "#pragma once
#define STARLING_VERSION \"${VERSION}\"
#define STARLING_BUILD \"${VERSION}-${hash}, ${TOOLS}\"
")
