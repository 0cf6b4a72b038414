#pragma once

/* What the settings hand to the HTTP server: paths, and the user's name. Each may be NULL. */
typedef struct AccessSettings {
    const char *certificate, *key, *client_ca;
    const char *token_file, *user, *password_file;
    const char *web_config_file; /* in the format of Prometheus's exporter-toolkit */
} AccessSettings;
