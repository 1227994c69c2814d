import 'reflect-metadata';

// The library needs that polyfill before it loads, and the bundler may reorder static imports that two commands share.
export const x509 = await import('@peculiar/x509');
