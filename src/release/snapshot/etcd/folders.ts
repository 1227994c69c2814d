// The commands that a restore runs on each member's volume, with the volume as their working directory. Each can be
// killed at any point and run again. The volume holds:
//
//   etcd             The data that the control plane uses.
//   etcd-loaded      The new data, until the switch.
//   etcd-loaded.v1   The ID of the restore that has loaded all of its data. It stays after the switch.
//   etcd-previous    The data from before the first unfinished restore. It is empty if there was none.
//   etcd-replaced    The data of an unfinished restore that another one has replaced.
import { gzipSync } from 'node:zlib';
import { OWNER_FILE } from '../../etcd/join.js';
import { seedDatabase } from './seed-database.js';

export const LOADED_FOLDER = 'etcd-loaded';

/** The arguments are passed as `$1` and so on, and never become part of the script. */
const shell = (script: string, ...args: string[]): string[] => ['sh', '-euc', script, 'sh', ...args];

const PREPARE = `
rm -f etcd-loaded.v1
sync .
rm -rf etcd-loaded
mkdir -m 700 etcd-loaded etcd-loaded/member etcd-loaded/member/snap
printf %s "$1" | base64 -d | gzip -d >etcd-loaded/member/snap/db
`;

const MARK_LOADED = `
printf %s "$1" >etcd-loaded.v1
sync -f .
`;

const SWITCH = `
if [ "$(cat etcd-loaded.v1 2>/dev/null)" != "$1" ]; then
  echo 'the volume does not have the complete data of this restore' >&2
  exit 1
fi
[ -d etcd-loaded ] || exit 0
if [ -e etcd ] && [ -e etcd-previous ]; then
  rm -rf etcd-replaced
  mv -T etcd etcd-replaced
elif [ -e etcd ]; then
  mv -T etcd etcd-previous
fi
[ -e etcd-previous ] || mkdir etcd-previous
if [ -n "$2" ]; then
  printf '%s\\n' "$2" >${OWNER_FILE}.new
  mv -T ${OWNER_FILE}.new ${OWNER_FILE}
fi
sync -f .
mv -T etcd-loaded etcd
sync .
`;

const DELETE_PREVIOUS = 'rm -rf etcd-replaced etcd-previous etcd-loaded.v1';

/** Makes a new folder for an etcd that starts at `revision`. */
export const prepareCommand = (revision: bigint): string[] =>
  shell(PREPARE, gzipSync(seedDatabase(revision)).toString('base64'));

export const markLoadedCommand = (restoreId: string): string[] => shell(MARK_LOADED, restoreId);

/** One member of three has a `peerUrl`, by which `etcd-join` recognizes its volume. */
export const switchCommand = (restoreId: string, peerUrl = ''): string[] => shell(SWITCH, restoreId, peerUrl);

export const deleteLoadedCommand = (): string[] => shell('rm -f etcd-loaded.v1; rm -rf etcd-loaded');

export const deletePreviousCommand = (): string[] => shell(DELETE_PREVIOUS);
