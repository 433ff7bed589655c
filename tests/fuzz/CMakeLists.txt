# libFuzzer steers by the branches of the library's own files. Those of the kernels would only slow it down.
target_compile_options(burnish PRIVATE -fsanitize=fuzzer-no-link)

add_library(burnish_fuzz_support OBJECT EXCLUDE_FROM_ALL harness.cc model_mutator.cc packed_folder.cc reading.cc)
target_link_libraries(burnish_fuzz_support PUBLIC burnish burnish_internal)

function(burnish_fuzzer name source)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL fuzz_${source}.cc)
  target_link_libraries(fuzz_${name} PRIVATE burnish_fuzz_support)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer -static-libsan)
endfunction()

foreach(name IN ITEMS model checkpoint arrays idx tokenizer table zip image config)
  burnish_fuzzer(${name} ${name})
endforeach()
foreach(name IN ITEMS yolo coco voc masks)
  burnish_fuzzer(${name} annotations)
endforeach()
