/** What the host namespace of an object allows. Without `hostNamespaces`, it is always `ready`. */
export type HostNamespaceState =
  | { readonly is: 'ready' }
  /** Nothing is known about the copy, so the object waits. */
  | { readonly is: 'unknown'; readonly reason: string }
  /** The cache can be trusted, and a new copy must wait. */
  | { readonly is: 'pending'; readonly reason: string }
  /** The cache can be trusted, and no copy can be created until someone acts. */
  | { readonly is: 'refused'; readonly reason: string }
  /** The namespace is not ours, so it is neither read nor written. */
  | { readonly is: 'conflict'; readonly reason: string }
  /** The copy is about to be deleted with its namespace, and needs no write. */
  | { readonly is: 'terminating' };

export const READY: HostNamespaceState = { is: 'ready' };
