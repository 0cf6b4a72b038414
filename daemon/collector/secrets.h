/* The web process can open no file, so certificates, keys and passwords are read for it. */
#pragma once

#include "config/access_settings.h"
#include "core/base/error.h"

/*
 * Reads all the files, and returns a descriptor of their content in the form that channel.h describes.
 * Whatever is wrong with one is -EINVAL. Certificates are not looked into: web_child_check() has that done.
 */
int secrets_read(const AccessSettings *settings, Error *error);
