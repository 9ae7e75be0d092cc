/* Linked into the static binary. A static glibc would load the host's name service modules, such as systemd's or
 * SSSD's, which need the host's own glibc and crash beside another. So it keeps to the two that are built in. */

#include <nss.h>

__attribute__((constructor)) static void keep_to_builtin_services(void) {
    static const char *const databases[] = {"passwd", "group", "initgroups", "services", "protocols", "networks", "ethers"};
    for (unsigned place = 0; place < sizeof databases / sizeof *databases; place++) {
        __nss_configure_lookup(databases[place], "files");
    }
    __nss_configure_lookup("hosts", "files dns");
}
