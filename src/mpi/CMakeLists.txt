# A module, so that only those who train on several machines need MPI.
pkg_check_modules(mpi IMPORTED_TARGET ompi-c)
if(NOT mpi_FOUND)
  message(STATUS "No Open MPI, so no training across machines; for that: apt install libopenmpi-dev")
  return()
endif()

add_library(burnish_mpi MODULE mpi_communicator.cc split_sum.cc)
target_compile_definitions(burnish_mpi PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(burnish_mpi PRIVATE burnish burnish_internal PkgConfig::mpi)
