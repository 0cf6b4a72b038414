# cmake -DNAMES=a,b -P embed.cmake writes images.c from a.bpf.o and b.bpf.o, all in the current directory.
string(REPLACE "," ";" names "${NAMES}")
foreach(name IN LISTS names)
    file(READ ${name}.bpf.o bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    string(APPEND arrays "static const _Alignas(8) unsigned char ${name}[] = { ${bytes} };\n")
    string(APPEND table "{ \"${name}\", ${name}, sizeof(${name}) }, ")
endforeach()
file(WRITE images.c "#include \"core/kernel/bpf/images.h\"\n${arrays}const BpfImage bpf_images[] = { ${table}{ 0 } };\n")
