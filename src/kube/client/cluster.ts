import type { IncomingMessage } from 'node:http';
import { PatchStrategy } from '@kubernetes/client-node/dist/patch.js';
import { stringifyJson, tryParseJson } from '../../json/text.js';
import { at, isObject, textAt, type Json } from '../../json/value.js';
import type { RequestScope } from './request-scope.js';
import { ApiError, ConnectionError, type RequestAttributes } from '../errors.js';
import {
  FIELD_MANAGER,
  resourceName,
  withTypeMeta,
  type KubeObject,
  type ObjectName,
  type Resource,
} from '../object.js';
import { ListPager } from './list-pager.js';
import { limitNesting } from '../nesting.js';
import { type TransportRequest, type Transport } from './transport.js';
import { collectionPath, objectPath, withQuery, type Query } from './urls.js';
import { readWatch, type WatchHandlers } from './watch.js';

const PATCH_TYPES = {
  merge: PatchStrategy.MergePatch,
  json: PatchStrategy.JsonPatch,
  strategic: PatchStrategy.StrategicMergePatch,
};

export interface RequestOptions {
  method: string;
  /** The escaped path, without the path prefix of the server's URL. */
  path: string;
  query?: Query;
  body?: Json;
  contentType?: string;
  accept?: string;
  maxBytes?: number;
  signal?: AbortSignal;
}

export interface WriteOptions {
  dryRun?: boolean;
  subresource?: string;
  fieldValidation?: 'Strict' | 'Warn' | 'Ignore';
  /** The default is `FIELD_MANAGER`. */
  fieldManager?: string;
}

export interface DeleteOptions {
  uid: string;
  resourceVersion?: string;
  /** The default is `Background`, for every kind. */
  propagation?: 'Background' | 'Orphan' | 'Foreground';
  gracePeriodSeconds?: number;
  dryRun?: boolean;
}

export interface ObjectSelection {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** If true, objects contain only `apiVersion`, `kind` and `metadata`. */
  metadataOnly?: boolean;
}

export interface ListOptions extends ObjectSelection {
  pageSize?: number;
  /** Applied to each page as it arrives, so that the fields it drops are never in memory for the whole list. */
  transform?: (object: KubeObject) => KubeObject;
  signal?: AbortSignal;
}

export interface WatchOptions extends ObjectSelection, WatchHandlers {
  resourceVersion: string;
  timeoutSeconds: number;
  signal: AbortSignal;
}

/**
 * A client for one API server. Methods throw `ApiError`, `ConnectionError`, `KubeconfigError` or an abort signal's
 * reason.
 *
 * The typed APIs and `KubernetesObjectApi` of @kubernetes/client-node are not used. They drop fields, open a TLS
 * connection for each request, have no timeout and do not retry a 429.
 */
export class Cluster {
  readonly label: string;
  readonly server: string;
  readonly defaultNamespace: string;
  readonly #transport: Transport;
  readonly #scope: RequestScope | undefined;

  constructor(transport: Transport, defaultNamespace: string, scope?: RequestScope) {
    this.label = transport.label;
    this.server = transport.server;
    this.defaultNamespace = defaultNamespace;
    this.#transport = transport;
    this.#scope = scope;
  }

  /** Aborts when this client is closed. For a client from `withScope`, this is the signal of its scope. */
  get closed(): AbortSignal {
    return this.#scope?.signal ?? this.#transport.closed;
  }

  /** The scope of this client's requests, from which another scope can be derived. */
  get scope(): RequestScope {
    return this.#scope ?? { signal: this.closed };
  }

  /** Returns a client that shares these connections, and applies a scope to its own requests. */
  withScope(scope: RequestScope): Cluster {
    return new Cluster(this.#transport, this.defaultNamespace, scope);
  }

  /** Sends any request that has a JSON response. Returns `null` for an empty response. */
  async request(options: RequestOptions): Promise<Json> {
    const text = await this.requestText(options);
    return text === '' ? null : this.#parse(text);
  }

  async requestText(options: RequestOptions): Promise<string> {
    const attributes = { verb: options.method.toLowerCase(), resource: options.path };
    return this.#transport.send(transportRequestOf(options, attributes, this.#scope));
  }

  /** Opens a streaming response. After a protocol upgrade, the caller must close the socket. See `openStream`. */
  async open(call: TransportRequest): Promise<IncomingMessage> {
    return this.#transport.open(call);
  }

  /** Gets an object. Returns `undefined` only if the server's 404 names this object; any other 404 is thrown. */
  async get(resource: Resource, { namespace, name }: ObjectName): Promise<KubeObject | undefined> {
    try {
      const path = objectPath(resource, namespace, name);
      const object = await this.#send({ method: 'GET', path }, attributesOf('get', resource, namespace));
      if (textAt(object, 'metadata', 'name') !== name) throw this.#badResponse(`the answer is no ${resource.kind}`);
      return object;
    } catch (error) {
      if (error instanceof ApiError && isObjectNotFound(error, resource, name)) return undefined;
      throw error;
    }
  }

  async list(resource: Resource, options: ListOptions = {}): Promise<KubeObject[]> {
    return (await this.listWithVersion(resource, options)).items;
  }

  /** Returns a consistent list, and the resourceVersion from which to watch. */
  async listWithVersion(
    resource: Resource,
    options: ListOptions,
  ): Promise<{ items: KubeObject[]; resourceVersion: string }> {
    const { namespace, labelSelector, fieldSelector, metadataOnly, pageSize, transform, signal } = options;
    const path = collectionPath(resource, namespace);
    const accept = metadataOnly ? acceptAs('PartialObjectMetadataList') : undefined;
    let items: KubeObject[] = [];
    for (const pager = new ListPager(pageSize); ;) {
      const query = { labelSelector, fieldSelector, limit: pager.limit, continue: pager.token };
      const request = { method: 'GET', path, query, accept, maxBytes: pager.maxBytes, signal };
      let text: string;
      try {
        text = await this.#transport.send(
          transportRequestOf(request, attributesOf('list', resource, namespace), this.#scope),
        );
      } catch (error) {
        pager.recoverFrom(error);
        if (!pager.token) items = [];
        continue;
      }
      const page = this.#objectIn(text);
      const listed = this.#itemsOf(page, resource);
      for (const item of listed) {
        const object = withTypeMeta(limitNesting(item), resource, metadataOnly);
        items.push(transform ? transform(object) : object);
      }
      pager.advance(textAt(page, 'metadata', 'continue'), listed.length, text.length);
      if (!pager.token) return { items, resourceVersion: page.metadata.resourceVersion ?? '' };
    }
  }

  /** Lists the metadata of at most one object. Also returns the etcd revision of the response. */
  async listOne(
    resource: Resource,
    { namespace, name }: Partial<ObjectName>,
  ): Promise<{ item: KubeObject | undefined; revision: string | undefined }> {
    const fieldSelector = name && `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
    const path = collectionPath(resource, namespace);
    const accept = acceptAs('PartialObjectMetadataList');
    const request = { method: 'GET', path, query: { fieldSelector, limit: '1' }, accept };
    const page = await this.#send(request, attributesOf('list', resource, namespace));
    return { item: this.#itemsOf(page, resource)[0], revision: page.metadata.resourceVersion };
  }

  /** Sends one watch request. Resolves if the server ends the watch cleanly, and throws if it ends in any other way. */
  async watch(resource: Resource, options: WatchOptions): Promise<void> {
    const { namespace, labelSelector, fieldSelector, metadataOnly, resourceVersion, timeoutSeconds, signal } = options;
    const query = {
      watch: 'true',
      allowWatchBookmarks: 'true',
      labelSelector,
      fieldSelector,
      resourceVersion,
      timeoutSeconds: String(timeoutSeconds),
    };
    const accept = metadataOnly ? acceptAs('PartialObjectMetadata') : undefined;
    const request = { method: 'GET', path: collectionPath(resource, namespace), query, accept, signal };
    // Never retry a watch here. A new connection may reach another server, so the informer must list again.
    const call = {
      ...transportRequestOf(request, attributesOf('watch', resource, namespace), this.#scope),
      isIdempotent: false,
    };
    await readWatch(this.#transport, call, timeoutSeconds * 1000, {
      onOpen: options.onOpen,
      onEvent: ({ type, object }) =>
        options.onEvent({ type, object: withTypeMeta(limitNesting(object), resource, metadataOnly) }),
    });
  }

  /** Creates an object. With a subresource, it posts to that subresource, whose response is often a `Status`. */
  async create(resource: Resource, object: KubeObject, options: WriteOptions = {}): Promise<KubeObject> {
    const { namespace, name } = object.metadata;
    const path = options.subresource
      ? objectPath(resource, namespace, name, options.subresource)
      : collectionPath(resource, namespace);
    const attributes = attributesOf('create', resource, namespace, options.subresource);
    return this.#send({ method: 'POST', path, query: writeQuery(options), body: object }, attributes);
  }

  async update(resource: Resource, object: KubeObject, options: WriteOptions = {}): Promise<KubeObject> {
    const { namespace, name } = object.metadata;
    const path = objectPath(resource, namespace, name, options.subresource);
    const attributes = attributesOf('update', resource, namespace, options.subresource);
    return this.#send({ method: 'PUT', path, query: writeQuery(options), body: object }, attributes);
  }

  /** Patches an object. The default patch type is `merge`. */
  async patch(
    resource: Resource,
    { namespace, name }: ObjectName,
    patch: Json,
    options: WriteOptions & { type?: keyof typeof PATCH_TYPES } = {},
  ): Promise<KubeObject> {
    const path = objectPath(resource, namespace, name, options.subresource);
    const contentType = PATCH_TYPES[options.type ?? 'merge'];
    const attributes = attributesOf('patch', resource, namespace, options.subresource);
    if (!options.dryRun) await this.#scope?.beforePatch?.(resource);
    return this.#send({ method: 'PATCH', path, query: writeQuery(options), body: patch, contentType }, attributes);
  }

  /**
   * Deletes an object. Returns it if the server answers with its terminating state, as for a Pod. Throws a 404 if it is
   * gone, and a 409 if its UID or resourceVersion differs.
   */
  async delete(
    resource: Resource,
    { namespace, name }: ObjectName,
    options: DeleteOptions,
  ): Promise<KubeObject | undefined> {
    if (!options.uid) throw new RangeError(`deleting ${resource.kind} "${name}" needs its UID`);
    const body = {
      apiVersion: 'v1',
      kind: 'DeleteOptions',
      preconditions: { uid: options.uid, resourceVersion: options.resourceVersion },
      propagationPolicy: options.propagation ?? 'Background',
      gracePeriodSeconds: options.gracePeriodSeconds,
      // `dryRun` must be in the body. If a delete has a body, the server ignores the query and really deletes the
      // object.
      dryRun: options.dryRun ? ['All'] : undefined,
    };
    const request = { method: 'DELETE', path: objectPath(resource, namespace, name), body };
    const answer = await this.#send(request, attributesOf('delete', resource, namespace));
    return answer.metadata.deletionTimestamp === undefined ? undefined : answer;
  }

  /** Aborts every request, and closes every connection. */
  close(): void {
    this.#transport.close();
  }

  async #send(options: RequestOptions, attributes: RequestAttributes): Promise<KubeObject> {
    return limitNesting(
      this.#objectIn(await this.#transport.send(transportRequestOf(options, attributes, this.#scope))),
    );
  }

  #objectIn(text: string): KubeObject {
    const answer = this.#parse(text);
    if (!isObject(at(answer, 'metadata'))) throw this.#badResponse('the answer is no Kubernetes object');
    return answer as KubeObject;
  }

  #parse(text: string): Json {
    const value = tryParseJson(text);
    if (value === undefined) throw this.#badResponse('the answer is not JSON');
    return value;
  }

  /** Returns a list's items. Throws if the response is not a list, so that it is not mistaken for an empty list. */
  #itemsOf({ items }: KubeObject, resource: Resource): KubeObject[] {
    if (items === null) return [];
    if (Array.isArray(items) && items.every((item) => textAt(item, 'metadata', 'name'))) return items as KubeObject[];
    throw this.#badResponse(`the answer is no list of ${resourceName(resource)}`);
  }

  #badResponse(detail: string): ConnectionError {
    return new ConnectionError(this, 'EBADANSWER', detail);
  }
}

function transportRequestOf(
  options: RequestOptions,
  attributes: RequestAttributes,
  scope: RequestScope | undefined,
): TransportRequest {
  const { method, path, query, body, contentType, accept, maxBytes, signal } = options;
  return {
    method,
    path: withQuery(path, query),
    attributes,
    body: body === undefined ? undefined : Buffer.from(stringifyJson(body)),
    contentType,
    accept,
    maxBytes,
    isIdempotent: method === 'GET' || (method !== 'DELETE' && query?.dryRun === 'All'),
    signal,
    scope,
  };
}

function attributesOf(
  verb: string,
  resource: Resource,
  namespace: string | undefined,
  subresource?: string,
): RequestAttributes {
  return {
    verb,
    resource: resourceName(resource) + (subresource ? `/${subresource}` : ''),
    namespace: resource.namespaced ? namespace : undefined,
  };
}

function writeQuery({ dryRun, fieldValidation, fieldManager = FIELD_MANAGER }: WriteOptions): Query {
  return { fieldManager, dryRun: dryRun ? 'All' : undefined, fieldValidation };
}

function acceptAs(kind: string): string {
  return `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json`;
}

function isObjectNotFound({ code, reason, subject }: ApiError, { plural, kind }: Resource, name: string): boolean {
  return (
    code === 404 && reason === 'NotFound' && subject.name === name && [plural, kind].includes(subject.kind ?? kind)
  );
}
