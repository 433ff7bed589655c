# The flags of `make sanitize` and `make fuzz`.

if(NOT BURNISH_SANITIZER)
  return()
elseif(BURNISH_SANITIZER STREQUAL address)
  # The checks of vptr and function add much code, and we cast neither classes nor functions.
  set(checks -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
  # An index past a vector's size may still lie inside its capacity, where ASan sees nothing wrong.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  # Python must preload the shared runtime, and the programs that it starts then cannot have a static one.
  # The fuzzers need the static one, so libraries name neither.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir OUTPUT_VARIABLE runtimes
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_link_options($<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-shared-libsan> LINKER:-rpath,${runtimes})
else()
  set(checks -fsanitize=${BURNISH_SANITIZER})
endif()
add_compile_options(${checks} -gline-tables-only -fno-omit-frame-pointer)
add_link_options(${checks})

# Instrumented kernels are slow to compile, so only those for this machine's instruction set are.
add_compile_options(-march=native -ffp-contract=off)
add_compile_definitions(HWY_COMPILE_ONLY_STATIC)
