// The entry point of the worker thread that parses manifests. It is built as dist/manifest-worker.js.
import { parentPort, workerData } from 'node:worker_threads';
import { parseManifests, type ParseRequest } from './manifest-parser.js';

const result = parseManifests(workerData as ParseRequest);
parentPort?.postMessage(result);
