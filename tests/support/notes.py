class Notes:
    """One user's calls on notes. A `note` argument is a note as an earlier call returned it."""

    def __init__(self, user):
        self.user = user

    async def write(self, content, **fields):
        return await self.user.send("POST", "/notes", {"content": content, **fields})

    async def get(self, note, path="", **params):
        return await self.user.get(f"/notes/{note['note_id']}{path}", **params)

    async def try_send(self, method, note, path="", body=None, **params):
        return await self.user.try_send(method, f"/notes/{note['note_id']}{path}", body, **params)

    async def update(self, note, **body):
        return await self.user.send("PATCH", f"/notes/{note['note_id']}", body)

    async def delete(self, note, **params):
        return await self.user.send("DELETE", f"/notes/{note['note_id']}", **params)

    async def do(self, action, note=None, **body):
        return await self.user.send("POST", f"/notes{'/' + note['note_id'] if note else ''}:{action}", body)

    async def search(self, query_text, **body):
        return await self.do("search", query_text=query_text, **body)

    async def list(self, **params):
        return await self.user.get("/notes", **params)

    async def statuses(self, *notes):
        return [(await self.get(note))["status"] for note in notes]
