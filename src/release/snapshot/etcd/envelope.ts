// The API server stores a built-in object as the bytes `k8s\0` and a protobuf message, `runtime.Unknown`, whose first
// field names the type: https://kubernetes.io/docs/reference/using-api/api-concepts/#protobuf-encoding

const MAGIC = Buffer.from('k8s\0');
const FIRST_FIELD = 0x0a;
const SECOND_FIELD = 0x12;
/** A length from here on takes a second byte. No built-in type has such a long name. */
const LONG_FIELD = 0x80;

export interface StoredType {
  readonly apiVersion: string;
  readonly kind: string;
}

function fieldAt(message: Buffer, offset: number, tag: number): Buffer | undefined {
  const length = message[offset + 1] ?? LONG_FIELD;
  if (message[offset] !== tag || length >= LONG_FIELD || offset + 2 + length > message.length) return undefined;
  return message.subarray(offset + 2, offset + 2 + length);
}

/** Returns undefined for a value that is not protobuf, such as JSON or an encrypted value. */
export function protobufTypeOf(value: Buffer): StoredType | undefined {
  if (!value.subarray(0, MAGIC.length).equals(MAGIC)) return undefined;
  const typeMeta = fieldAt(value, MAGIC.length, FIRST_FIELD);
  const apiVersion = typeMeta && fieldAt(typeMeta, 0, FIRST_FIELD);
  const kind = apiVersion && fieldAt(typeMeta, 2 + apiVersion.length, SECOND_FIELD);
  return kind && { apiVersion: apiVersion.toString(), kind: kind.toString() };
}
