"""Serves pages that Pygments colours with Tornado, to a client in another process."""

import asyncio
import inspect
import subprocess

import faults
import pygments.formatters
import pygments.lexers
import tornado.httpserver
import tornado.netutil
import tornado.web

SOURCE = inspect.getsource(tornado.web)


class Page(tornado.web.RequestHandler):
    async def get(self, number):
        faults.plant()
        parts = SOURCE[int(number) * 100 :][:30000], pygments.lexers.PythonLexer()
        self.write(await asyncio.to_thread(pygments.highlight, *parts, FORMATTER))


async def main():
    sockets = tornado.netutil.bind_sockets(0, "127.0.0.1")
    server = tornado.httpserver.HTTPServer(tornado.web.Application([(r"/(\d+)", Page)]))
    server.add_sockets(sockets)
    url = f"http://127.0.0.1:{sockets[0].getsockname()[1]}/[1-{faults.steps(150)}]"
    client = await asyncio.create_subprocess_exec("curl", "-s", url, stdout=subprocess.PIPE)
    pages, _ = await client.communicate()
    print("result", len(pages))


FORMATTER = pygments.formatters.HtmlFormatter()
asyncio.run(main())
