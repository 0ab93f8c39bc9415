// Preloaded under mpirun, this stands between a program and MPI, by the standard's PMPI interface.
// It counts messages, makes the leader slow to receive, and can grant less than is asked for.

#include <mpi.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace {

int unmatched = 0;

int rank() {
  int own = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &own);
  return own;
}

}  // namespace

int MPI_Init_thread(int* count, char*** arguments, int required, int* provided) {
  const int status = PMPI_Init_thread(count, arguments, required, provided);
  if (std::getenv("SPY_FUNNELS") != nullptr && rank() == 1) *provided = MPI_THREAD_FUNNELED;
  return status;
}

int MPI_Isend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm ranks,
              MPI_Request* request) {
  ++unmatched;
  return PMPI_Isend(data, count, type, to, tag, ranks, request);
}

int MPI_Issend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm ranks,
               MPI_Request* request) {
  ++unmatched;
  return PMPI_Issend(data, count, type, to, tag, ranks, request);
}

int MPI_Irecv(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm ranks,
              MPI_Request* request) {
  --unmatched;
  return PMPI_Irecv(data, count, type, from, tag, ranks, request);
}

int MPI_Iprobe(int from, int tag, MPI_Comm ranks, int* has_come, MPI_Status* status) {
  if (rank() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(25));
  return PMPI_Iprobe(from, tag, ranks, has_come, status);
}

int MPI_Finalize() {
  PMPI_Allreduce(MPI_IN_PLACE, &unmatched, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank() == 0) std::fprintf(stderr, "%d messages are unmatched\n", unmatched);
  return PMPI_Finalize();
}
