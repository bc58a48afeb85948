# Writes the source file of ferry_embed().

file(SIZE ${INPUT} size)
file(READ ${INPUT} bytes HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
file(WRITE ${OUTPUT} "#include <string_view>
namespace ferry {
std::string_view ${FUNCTION}() { return {\"${bytes}\", ${size}}; }
}
")
