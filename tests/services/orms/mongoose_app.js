// A counter behind Mongoose, which asks for compression. Racy: save. Safe: transaction, on a replica set.
const mongoose = require("mongoose");
const serve = require("./serve");

const Item = mongoose.model("Item", new mongoose.Schema({ _id: String, n: { type: Number, default: 0 } }));

async function save(id, by, session) {
  const item = await Item.findById(id, null, { session });
  item.n += by;
  await item.save();
}

const ways = {
  save,
  transaction: (id, by) => mongoose.connection.transaction((session) => save(id, by, session)),
};

mongoose
  .connect(process.env.LOSTWRITE_DB_URL, { compressors: ["zlib"] })
  .then(() => serve({ create: (_id) => Item.create({ _id }), find: (id) => Item.findById(id), ways }));
