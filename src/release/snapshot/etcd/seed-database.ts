// A new etcd starts at revision 1. A client that still watches from a resourceVersion of the replaced etcd would then
// get no event and no error. So the new etcd starts with a database file that says only that a high revision has been
// compacted, as `etcdutl snapshot restore --bump-revision --mark-compacted` would record it. Such a client gets
// "410 Gone", and lists again. etcd's image need not have etcdutl, so the file is written here.
//
// The file is in version 2 of bbolt's format, little-endian: https://github.com/etcd-io/bbolt/tree/main/internal/common

const PAGE_BYTES = 4096;
const [FREELIST_PAGE, ROOT_PAGE, PAGE_COUNT] = [2, 3, 4];
const PAGE_FLAGS = { leaf: 0x02, meta: 0x04, freelist: 0x10 };
const MAGIC = 0xed0cdaed;
const FORMAT_VERSION = 2;
const BUCKET_FLAG = 1;
const ELEMENT_BYTES = 16;
/** The revisions stay ahead of every earlier restore's unless etcd has averaged 100,000 writes a second since. */
const REVISIONS_PER_MS = 100;

function integer(bytes: 2 | 4 | 8, value: number | bigint): Buffer {
  const buffer = Buffer.alloc(8);
  buffer.writeBigUInt64LE(BigInt(value));
  return buffer.subarray(0, bytes);
}

const pageHeader = (id: number, flags: number, count: number): Buffer =>
  Buffer.concat([integer(8, id), integer(2, flags), integer(2, count), integer(4, 0)]);

/** A bucket whose root is page 0 has its leaf directly after this header. */
const bucketHeader = (rootPage: number): Buffer => Buffer.concat([integer(8, rootPage), integer(8, 0)]);

function leafWithOneKey(id: number, flags: number, key: string, value: Buffer): Buffer {
  const element = [flags, ELEMENT_BYTES, key.length, value.length].map((field) => integer(4, field));
  return Buffer.concat([pageHeader(id, PAGE_FLAGS.leaf, 1), ...element, Buffer.from(key), value]);
}

function fnv1a64(bytes: Buffer): bigint {
  return bytes.reduce((hash, byte) => BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n), 0xcbf29ce484222325n);
}

function metaPage(id: number): Buffer {
  const fields = Buffer.concat([
    ...[MAGIC, FORMAT_VERSION, PAGE_BYTES, 0].map((field) => integer(4, field)),
    bucketHeader(ROOT_PAGE),
    // The last field is the transaction's ID.
    ...[FREELIST_PAGE, PAGE_COUNT, id].map((field) => integer(8, field)),
  ]);
  return Buffer.concat([pageHeader(id, PAGE_FLAGS.meta, 0), fields, integer(8, fnv1a64(fields))]);
}

/** The clock gives a revision above that of the replaced data, even if that data is lost or cannot be read. */
export const firstRevisionAt = (nowMs: number): bigint => BigInt(nowMs) * BigInt(REVISIONS_PER_MS);

/** Returns the content of `member/snap/db` for an etcd that has no keys, and whose history starts at `revision`. */
export function seedDatabase(revision: bigint): Buffer {
  // etcd writes a revision as two big-endian numbers with an underscore between them.
  const compacted = Buffer.concat([integer(8, revision).reverse(), Buffer.from('_'), integer(8, 0)]);
  const bucket = Buffer.concat([bucketHeader(0), leafWithOneKey(0, 0, 'finishedCompactRev', compacted)]);
  const pages = [
    metaPage(0),
    metaPage(1),
    pageHeader(FREELIST_PAGE, PAGE_FLAGS.freelist, 0),
    leafWithOneKey(ROOT_PAGE, BUCKET_FLAG, 'meta', bucket),
  ];
  return Buffer.concat(pages.map((page) => Buffer.concat([page], PAGE_BYTES)));
}
