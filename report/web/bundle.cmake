# Bundles src/ and writes it into a C++ source: cmake -DDEPS_DIR= -DVERSION= -DOUTPUT= -P bundle.cmake
cmake_minimum_required(VERSION 3.25)

set(web "${CMAKE_CURRENT_LIST_DIR}")
cmake_path(GET OUTPUT PARENT_PATH out)
execute_process(COMMAND bash "${web}/install.sh" "${DEPS_DIR}" build
  OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(modules "${packages}/node_modules")

file(GLOB esbuild "${modules}/@esbuild/*/bin/esbuild")
set(ENV{NODE_PATH} "${modules}")
execute_process(
  COMMAND "${esbuild}" "${web}/src/main.ts" --bundle --minify --format=iife --target=es2022
          --legal-comments=none --log-level=warning "--outfile=${out}/page.js"
          "--metafile=${out}/page.json"
  COMMAND_ERROR_IS_FATAL ANY)
file(READ "${out}/page.js" script)
file(READ "${out}/page.css" style_sheet)

# Every page is a copy of the libraries in it, so it carries their licences.
file(READ "${out}/page.json" inputs)
string(REGEX MATCHALL "node_modules/(@[^/\"]+/)?[^/\"]+" libraries "${inputs}")
list(REMOVE_DUPLICATES libraries)
list(SORT libraries)
foreach(library IN LISTS libraries)
  file(GLOB licence "${packages}/${library}/LICENSE*")
  file(READ "${licence}" text)
  string(REPLACE "node_modules/" "" name "${library}")
  # The HTML parser drops carriage returns, which would change the script's hash.
  string(REPLACE "\r" "" text "${text}")
  string(APPEND licences "/* ${name}\n${text}*/\n")
endforeach()
string(APPEND script "${licences}")
file(WRITE "${out}/page-libraries.txt" "${licences}")
if(script MATCHES "</[sS][cC][rR][iI][pP][tT]|<!--")
  message(FATAL_ERROR "The bundle holds ${CMAKE_MATCH_0}, which would end its script element.")
endif()

string(SHA256 script_sha256 "${script}")

# MSVC takes only 16 KB in one literal, but joins neighbouring ones.
foreach(name script style_sheet)
  string(LENGTH "${${name}}" length)
  set(pieces "")
  foreach(start RANGE 0 ${length} 16000)
    string(SUBSTRING "${${name}}" ${start} 16000 piece)
    string(APPEND pieces "R\"whoholds(${piece})whoholds\"\n")
  endforeach()
  set(${name} "${pieces}")
endforeach()
configure_file("${web}/embedded.cc.in" "${OUTPUT}" @ONLY)
file(TOUCH "${OUTPUT}")
