#pragma once

#define BUS_NAME "org.perfstatd.Daemon1"
#define BUS_INTERFACE BUS_NAME
#define BUS_PATH "/org/perfstatd/Daemon1"
#define BUS_ERROR(name) "org.perfstatd.Error." name
