// Shell scripts that run restic under chroot, in a folder that has no credential.
//
// restic opens each file by its full path. A Pod that replaces a folder of its volume with a symbolic link can therefore
// make restic read any other file that restic can reach. So the folder has no /proc, and restic gets the credentials
// from its environment. A credential that must be a file is a named pipe, which is removed as soon as restic opens it.
import { FILE_VARIABLES } from './settings.js';

/** restic uses no library, but is started by the dynamic loader. The other files are for DNS and TLS. */
const SYSTEM_FILES =
  '/lib64/ld-linux*.so* /lib/ld-linux*.so* /etc/resolv.conf /etc/hosts /etc/ssl/certs/ca-certificates.crt "$SSL_CERT_FILE"';

/** Fills the folder `$root`. */
export const PREPARE_ROOT_SCRIPT = `
mkdir -p "$root/tmp" "$root/pipes"
cp "$(command -v restic)" "$root/restic"
for file in ${SYSTEM_FILES}; do
  if [ -f "$file" ]; then mkdir -p "$root\${file%/*}"; cp "$file" "$root$file"; fi
done`;

/** The writer waits until restic opens the pipe. It may wait forever, so it must not keep the command's output open. */
const pipeScript = (key: string): string => `
if [ -n "$${key}" ]; then
  pipe=/pipes/$$-${key}
  mkfifo "$root$pipe" || exit
  (exec >/dev/null 2>&1; exec >"$root$pipe"; rm "$root$pipe" && cat "$${key}") &
  ${key}=$pipe
fi`;

/** Replaces the shell with restic, whose root folder is `$root`. */
export const EXEC_IN_ROOT_SCRIPT = `${FILE_VARIABLES.map(pipeScript).join('')}
exec chroot "$root" /restic "$@" </dev/null`;
